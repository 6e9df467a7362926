"""Fits a twin for each camera and set-up of a physical run."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel
from sqlalchemy import Connection

from labd.core.conditions import Condition, Design
from labd.core.errors import InvalidError, nearest
from labd.core.factors import Values, describe
from labd.core.plans.twin import TwinPlan
from labd.core.scoring import Identity, Recipe, Source
from labd.core.setups import is_bare
from labd.core.twins import MOST_CHOSEN, MOST_FRAMES, Shot, TwinFacts, choose, of_the_light
from labd.daemon.house import House
from labd.daemon.kinds import pictures
from labd.daemon.kinds.job import Job, Layout
from labd.daemon.kinds.rendering import Wanted, render
from labd.daemon.kinds.twins import Named
from labd.store import designs, runs, schema, sightings, trials
from labd.store.sightings import Sighting

FIT_S = 1800
MOST_REPEATS = 100
PROOF_SETTINGS, PROOF_SETUPS = 8, 20
Stored = tuple[Values, list[str], float | None, float | None]
"""As `Shot`, with the frames' hashes."""


class Order(BaseModel, frozen=True):
    """All that one twin is fitted from, as plain JSON."""

    name: str
    known: dict[str, Any]
    """The facts that pictures do not tell."""
    shots: list[Stored]
    proof: str | None = None
    """The hash of a picture whose print stood in one of `setups`."""
    setups: list[list[Stored]] = []

    @property
    def files(self) -> set[str]:
        frames = {sha256 for shots in (self.shots, *self.setups) for _, hashes, _, _ in shots for sha256 in hashes}
        return frames | {self.proof} if self.proof else frames


async def lay_out(house: House, plan: TwinPlan, seed: int, detectors: list[Identity]) -> Layout:
    orders, notes = await house.database.read(_orders, plan)
    if plan.proof:
        [picture] = await pictures.resolve(house, "proof", [plan.proof.file])
        orders = await house.database.read(_with_proof, orders, picture.sha256, plan.proof.run or plan.run)
    return Layout(
        Design.once([Condition({"twin": order.name}) for order in orders]),
        pinned={"orders": [order.model_dump(mode="json") for order in orders]},
        holds={sha256 for order in orders for sha256 in order.files},
        virtual=orders[0].known["virtual"],
        notes=notes,
    )


async def carry_out(job: Job[TwinPlan]) -> None:
    for step, _ in await job.todo():
        twin = await fitted(job, Order(**job.pinned["orders"][step.number - 1]))
        facts = {name: TwinFacts(**asset.about or {}) for name, asset in (await job.made()).items()}
        await job.record(
            twins={name: own.model_dump(mode="json", include={"held_out"})["held_out"] for name, own in facts.items()},
            findings=[f"{name}: {own.verdict()}" for name, own in facts.items()],
        )
        await render(job, [Wanted(step.number, [(twin.picture, Recipe("twin/1", {"setting": {}, "seed": 0}))])])


def order_for(db: Connection, run: int, seen: list[Sighting], name: str, most: int = 12) -> Order:
    """From the `most` telling of what one camera saw of one set-up."""
    if not (kept := [each for each in seen if each.kept]):
        raise InvalidError(f"the images of run {run} were deleted, so no twin can be fitted from it")
    # After a nudge there is a new reference, and the pictures before and after it do not overlay.
    usual = sightings.usual_reference(kept)
    kept = [each for each in kept if each.reference == usual]
    chosen = [kept[index] for index in choose([each.condition.values for each in kept], most)]
    camera = trials.frame(db, chosen[0].frame)["camera"]

    steps = designs.load(db, run).steps

    def hashes(seen: Sighting) -> list[str]:
        """From the condition's repeats too, which average out more of the noise."""
        repeats = [step.number for step in steps if step.condition == seen.step.condition][:MOST_REPEATS]
        t, f = schema.trials.c, schema.frames.c
        good = t.run_id == run, t.status == "ok", t.role == "measure", t.reference == usual, f.camera == camera, f.kept
        own = (
            sa.select(f.sha256).join_from(schema.trials, schema.frames).where(t.step.in_([seen.step.number, *repeats]))
        )
        return list(db.scalars(own.where(*good).order_by(f.id).limit(MOST_FRAMES)))

    setup = _without_light(chosen[0].condition.setup)
    return Order(
        name=name,
        known={"camera": camera, "run": run, "frame": chosen[0].frame, "setup": setup}
        | {"virtual": runs.row(db, run)["simulated"]},
        shots=[(each.condition.values, hashes(each), each.level_set, each.lux_measured) for each in chosen],
    )


async def fitted(job: Job[Any], order: Order) -> Named:
    """It is kept as an asset of the job's run, and not fitted again after a crash."""
    house = job.house

    def shots(stored: list[Stored]) -> list[Shot]:
        return [
            Shot(values, [Source(house.files.path(sha256)) for sha256 in hashes], level, lux)
            for values, hashes, level, lux in stored
        ]

    if not (asset := (await job.made()).get(order.name)):
        await job.tell(f"fitting {order.name} from {len(order.shots)} settings")
        proof = (house.files.path(order.proof), list(map(shots, order.setups))) if order.proof else None
        data, facts = await house.executor.run(
            "labd.worker.twin:fit", shots(order.shots), order.known, proof, deadline_s=FIT_S
        )
        asset = await job.keep(order.name, data, facts.model_dump(mode="json"))
        await job.note(f"{order.name}: {facts.verdict()}")
        await job.tell(None)
    return Named.of(asset.name, asset.sha256, TwinFacts(**asset.about or {}))


def _orders(db: Connection, plan: TwinPlan) -> tuple[list[Order], list[str]]:
    pictures.finished_sweep(db, "run", plan.run)
    every = sightings.of_run(db, plan.run)
    if plan.camera not in {None, *(cameras := dict.fromkeys(camera for _, camera in every))}:
        raise InvalidError(f'camera: run {plan.run} has no "{plan.camera}": {nearest(plan.camera or "", cameras)}')
    if plan.setup not in {None, *(setups := dict.fromkeys(setup for setup, _ in every))}:
        raise InvalidError(f"setup: run {plan.run} has good trials in set-ups {', '.join(map(str, setups))} only")
    wanted = {
        key: seen for key, seen in every.items() if plan.setup in {None, key[0]} and plan.camera in {None, key[1]}
    }
    orders, notes = [], []
    for (setup, camera), seen in wanted.items():
        if len(seen) < 2:
            raise InvalidError(
                f"run: {plan.run} has one setting of the light for {describe(seen[0].condition.setup) or 'its scene'}, "
                "and a twin needs several: the lamp off, a few colours and a few levels"
            )
        name = f"{camera}.twin" if len(setups) == 1 else f"{camera}-setup-{setup}.twin"
        orders.append(order := order_for(db, plan.run, seen, name, MOST_CHOSEN))
        if len(order.shots) < len(seen):
            notes.append(f"{name} is fitted from {len(order.shots)} of the {len(seen)} conditions.")
    return orders, notes


def _with_proof(db: Connection, orders: list[Order], picture: str, run: int) -> list[Order]:
    """The print is looked for in each set-up but those that say that they have no patch."""
    pictures.finished_sweep(db, "proof", run)
    setups = defaultdict(list)
    for (_, camera), seen in sightings.of_run(db, run).items():
        if not is_bare({"patch": seen[0].condition.setup.get("patch", "any")}):
            setups[camera].append(seen)
    for camera in {order.known["camera"] for order in orders} - setups.keys():
        raise InvalidError(
            f"proof: run {run} has no set-up with a print for the camera {camera}; name the run that has"
        )
    shots = {
        camera: [order_for(db, run, seen, "", PROOF_SETTINGS).shots for seen in own[:PROOF_SETUPS]]
        for camera, own in setups.items()
    }
    return [order.model_copy(update={"proof": picture, "setups": shots[order.known["camera"]]}) for order in orders]


def _without_light(values: Values) -> Values:
    return {name: value for name, value in values.items() if name not in of_the_light(values)}
