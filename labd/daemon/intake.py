"""Turns a submitted plan into a queued run, or refuses it before anything moves."""

import hashlib
import json
import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from labd.core.clock import now, window
from labd.core.conditions import Design, design
from labd.core.digital import needs_objects
from labd.core.errors import InvalidError, LabdError, TooManyError, UnavailableError
from labd.core.plans import COMPUTED, Plan, parse_plan
from labd.core.plans.common import Detecting
from labd.core.plans.digital import DigitalPlan
from labd.core.plans.patch import PatchPlan
from labd.core.plans.rig import CalibrationPlan, PhysicalPlan
from labd.core.runs import DryRun, State
from labd.core.scenes import Scene
from labd.core.scoring import Identity
from labd.daemon import kinds, rehearsal, truth
from labd.daemon.house import House
from labd.daemon.kinds.job import Layout
from labd.rig import calibrating
from labd.rig.physical import load_calibration, shape, versions
from labd.store import designs, events, holds, runs, scenes, scorings

MAX_QUEUED = 1000
Named = list[tuple[Identity, str | None]]
DESCRIBE_S = 1800
"""Long enough to download a large model."""


@dataclass(frozen=True)
class Accepted:
    plan: Plan
    seed: int
    layout: Layout
    forecast: DryRun
    detectors: Named


async def examine(house: House, document: dict[str, Any], allow_download: bool = False) -> Accepted:
    """Check a plan. Without `allow_download`, a detector that is not downloaded is left out, with a note."""
    plan = parse_plan(document)
    seed = secrets.randbelow(2**31) if (given := getattr(plan, "seed", None)) is None else given
    if isinstance(plan, PhysicalPlan | CalibrationPlan):
        laid_out, forecast = await house.database.read(_lay_out, house, plan, seed)
        if isinstance(plan, CalibrationPlan):
            return Accepted(plan, seed, Layout(laid_out), forecast, [])
        named, notes = await _identify_for_layout(house, plan, allow_download)
        scene = await house.database.read(_scene, house, plan, laid_out, named)
        return Accepted(plan, seed, Layout(laid_out, scene=scene), _add_notes(forecast, notes), named)
    named, notes = await _identify_for_layout(house, plan, allow_download) if isinstance(plan, Detecting) else ([], [])
    layout = await kinds.of(plan.kind).lay_out(house, plan, seed, [identity for identity, _ in named])
    forecast = _add_notes(rehearsal.of_computed(house, plan, layout), notes)
    return Accepted(plan, seed, layout, forecast, named or layout.detectors)


async def _identify_for_layout(house: House, plan: Detecting, allow_download: bool) -> tuple[Named, list[str]]:
    """Return the detectors to check `plan` against, and a note if any is not downloaded."""
    named = await identify(house, plan, allow_download)
    if len(named) == len(plan.detectors):
        return named, []
    described = {identity.model for identity, _ in named}
    missing = ", ".join(dict.fromkeys(choice.model for choice in plan.detectors if choice.model not in described))
    detects_objects = isinstance(plan, DigitalPlan) and needs_objects(plan) and not (plan.scene or plan.truth)
    if isinstance(plan, PatchPlan) or detects_objects:
        raise UnavailableError(
            f"detectors: this plan cannot be laid out without {missing}, and a dry run downloads nothing; "
            f"submit the plan, or put the weights in {house.folders.models}"
        )
    # A scene's class need be known to only one detector, so a check against some of them could refuse a valid plan.
    return [], [f"Submitting this plan downloads {missing}. Its detectors' options and classes are checked then."]


def _add_notes(forecast: DryRun, notes: list[str]) -> DryRun:
    return forecast.model_copy(update={"notes": [*forecast.notes, *notes]})


async def submit(house: House, document: dict[str, Any], by: str, key: str | None = None) -> tuple[int, bool]:
    """Returns the run, and whether it is new."""
    digest = hashlib.sha256(json.dumps(parse_plan(document).model_dump(mode="json")).encode()).hexdigest()
    if key and (run := await house.database.read(runs.by_key, key, digest)):
        return run, False
    accepted = await examine(house, document, allow_download=True)
    try:
        return await house.database.write(_enqueue, house, accepted, by, key, digest), True
    except IntegrityError:
        if key and (run := await house.database.read(runs.by_key, key, digest)):  # Sent twice at once.
            return run, False
        raise


async def identify(house: House, asked: Detecting, allow_download: bool = True) -> Named:
    task = "labd.worker.scoring:describe" if allow_download else "labd.worker.scoring:describe_if_downloaded"
    found: dict[str, tuple[Identity, str | None]] = {}
    for choice in asked.detectors:
        try:
            identity: Identity | None = await house.executor.run(
                task, choice.request(asked), house.folders, deadline_s=DESCRIBE_S
            )
        except LabdError as error:
            raise type(error)(f"detectors: {error}") from None
        if identity is None:
            continue
        if identity.key in found:
            raise InvalidError(f"detectors: {found[identity.key][0].model} and {choice.model} are the same; keep one")
        found[identity.key] = identity, choice.name
    return list(found.values())


def _lay_out(db: Connection, house: House, plan: PhysicalPlan | CalibrationPlan, seed: int) -> tuple[Design, DryRun]:
    devices = house.rig.devices
    if not devices.cameras:
        raise InvalidError("this rig has no camera; add a [cameras.NAME] table to its settings")
    if isinstance(plan, CalibrationPlan) and not devices.lights:
        raise InvalidError("a lamp that is set by hand cannot be calibrated")
    calibration = load_calibration(db, house.rig)
    sweep = plan if isinstance(plan, PhysicalPlan) else calibrating.as_sweep(plan.colors, devices)
    laid_out = design(sweep, shape(house.rig, calibration), seed)
    return laid_out, rehearsal.of_sweep(db, house, plan, sweep, laid_out, calibration)


def _scene(db: Connection, house: House, plan: PhysicalPlan, laid_out: Design, named: Named) -> Scene | None:
    cameras = house.rig.devices.cameras
    sizes = {name: (cameras[name].settings.width, cameras[name].settings.height) for name in plan.cameras or cameras}
    targets = {condition.values.get("target", "none") for condition in laid_out.conditions}
    return truth.scene_of(db, plan.scene, sizes, [identity for identity, _ in named], targets)


def _enqueue(db: Connection, house: House, accepted: Accepted, by: str, key: str | None, digest: str) -> int:
    if runs.count_by_state(db, house.name).get(State.QUEUED, 0) >= MAX_QUEUED:
        raise TooManyError(f"{MAX_QUEUED} runs are queued already; wait, or cancel some")
    plan, layout, forecast = accepted.plan, accepted.layout, accepted.forecast
    opens, _ = window(plan.start_at, getattr(plan, "stop_by", None), now(), house.settings.timezone)
    judged_by = {} if layout.ignore is None else {"truth": {"ignore": layout.ignore, **layout.read_at}}
    if layout.scene:
        judged_by = truth.truth_fields(layout.scene)
        plan = plan.model_copy(update={"scene": layout.scene.title}) if getattr(plan, "scene", None) else plan
    computed = {"pinned": layout.pinned, "virtual": layout.virtual} if plan.kind in COMPUTED else {}
    run = runs.create(
        db,
        rig=house.name,
        name=plan.name,
        tags=plan.tags,
        notes=plan.notes,
        kind=plan.kind,
        simulated=forecast.simulated,
        plan=plan.model_dump(mode="json", exclude_none=True),
        provenance={"seed": accepted.seed, "versions": versions(), **computed},
        submitted_by=by,
        idempotency_key=key,
        request_sha256=digest,
        priority=plan.priority,
        not_before=opens if plan.start_at else None,
        steps=forecast.steps,
        step_s=forecast.duration_s and forecast.duration_s / forecast.steps,
        keep_frames=getattr(plan, "keep_frames", None),
        **judged_by,
    )
    designs.save(db, run, layout.design)
    holds.add(db, run, layout.holds)
    if layout.truth is not None:
        scenes.set_truth(db, run, scenes.EVERY_STEP, layout.truth)
    for identity, name in accepted.detectors:
        scorings.request(db, run, identity, name)
    for note in layout.notes:
        events.add(db, house.name, run, "note", note)
    return run
