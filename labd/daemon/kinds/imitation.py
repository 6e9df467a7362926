"""Makes a counterpart's frames, by each of the three methods."""

import asyncio
import colorsys
from typing import Any

from labd.core.colors import linear_rgb
from labd.core.conditions import Step
from labd.core.digital import CHANGES
from labd.core.errors import InvalidError
from labd.core.factors import Values
from labd.core.plans.digital import DigitalPlan
from labd.core.setpoints import color_of
from labd.core.twins import scale_correction
from labd.daemon.kinds import pictures, twins
from labd.daemon.kinds.counterparts import Group
from labd.daemon.kinds.job import Job
from labd.daemon.kinds.pasting import frames_of
from labd.daemon.kinds.rendering import Wanted, render
from labd.daemon.kinds.twin import fitted, order_for
from labd.store import designs, runs, sightings
from labd.store.sightings import Sighting
from labd_drivers.colors import PRESETS

FIT_S = 3600
MATCHES_AT_ONCE = 8


async def carry_out(job: Job[DigitalPlan], run: int) -> None:
    house, method = job.house, job.plan.method or "twin"
    left = {step.number: (step, values) for step, values in await job.todo()}
    seen = await house.database.read(sightings.of_run, run)
    by_frame = {each.frame: each for own in seen.values() for each in own}
    if any(values["imitates_frame"] not in by_frame for _, values in left.values()):
        raise InvalidError(f"run {run} has been deleted or redone since this was submitted; submit it again")
    for group in (Group(**each) for each in job.pinned["groups"]):
        if not (todo := [left[number] for number in range(group.steps[0], group.steps[1] + 1) if number in left]):
            continue
        camera, targets = group.own.camera or "", [by_frame[int(values["imitates_frame"])] for _, values in todo]
        if method == "plain":
            await _commit(job, group, todo, await _plain(job, run, group, seen[group.setup, camera], targets))
        elif method == "matched" and job.plan.matching == "network":
            # One network for all of the set-up's conditions, also after a crash.
            found = await _matched(job, group, whole := seen[group.setup, camera])
            fits = {each.frame: own for each, own in zip(whole, found, strict=True)}
            await _commit(job, group, todo, [fits[each.frame] for each in targets])
        elif method == "matched":
            for part in (slice(start, start + MATCHES_AT_ONCE) for start in range(0, len(todo), MATCHES_AT_ONCE)):
                # Each by itself, so that its error is over its own variance, whatever else is in the batch.
                alone = await asyncio.gather(*(_matched(job, group, [each]) for each in targets[part]))
                await _commit(job, group, todo[part], [fit for [fit] in alone])
        elif group.lights is not None:
            await _commit(job, group, todo, [{} for _ in todo])
        else:
            name = f"{camera}-setup-{group.base_setup}.twin"
            twin = await fitted(job, await house.database.read(order_for, run, seen[group.base_setup, camera], name))
            lights = [each.condition.values for each in targets]
            reasons = await twins.extrapolations(house, twin, lights)
            for note in twins.extrapolation_notes(reasons):
                await job.note(note)
            marks = [twins.marks(twin.facts, light, why) for light, why in zip(lights, reasons, strict=True)]
            await _commit(
                job, group.model_copy(update={"base": twin.picture, "lights": twin.facts.factors}), todo, marks
            )


async def _commit(job: Job[DigitalPlan], group: Group, todo: list[tuple[Step, Values]], found: list[Values]) -> None:
    pairs = list(zip(todo, found, strict=True))
    if computed := {step.condition: own for (step, _), own in pairs if own}:
        await job.house.database.write(designs.complete, job.run, computed)
    truth = None if group.boxes is None else {group.own.camera or "": group.boxes}

    def wanted(step: int, values: Values) -> Wanted:
        setting = None if group.lights is None else twins.setting_of(values, group.lights)
        return Wanted(step, frames_of(job, step, group.base, values, group.patch, setting), truth, group.segment)

    await render(job, (wanted(step.number, values | own) for (step, values), own in pairs))


async def _plain(
    job: Job[DigitalPlan], run: int, group: Group, whole: list[Sighting], targets: list[Sighting]
) -> list[Values]:
    """As the paper's sweeps: brightness from the measured lux by its scale correction, and hue from the lamp's."""

    def exposure(seen: Sighting) -> float:
        return (seen.lux_measured or 0) * float(seen.condition.values.get(f"{group.own.camera}.exposure_us", 1))

    lumas = [each.luma for each in targets]
    if all(each.lux_measured is not None for each in whole) and len(set(map(exposure, whole))) > 1:
        correction = scale_correction(list(map(exposure, whole)), [each.luma for each in whole])
        lumas = [float(correction(exposure(each))) for each in targets]
    baseline, house = group.own.source(job.house), job.house
    gains = await house.executor.run("labd.worker.matching:brightness_gains", baseline, lumas, deadline_s=FIT_S)
    reference = (await house.database.read(runs.row, run))["provenance"]["reference"]
    shifts = [_hue_shift(reference, each.condition.values) for each in targets]
    return [
        {"brightness_gain": round(gain, 4), "hue_shift": shift, "fitted": "yes"}
        for gain, shift in zip(gains, shifts, strict=True)
    ]


def _hue_shift(reference: Values, light: Values) -> float:
    """Between the hues that the lamp's app shows, the shorter way round."""

    def hue(values: Values) -> float:
        if preset := PRESETS.get(str(values.get("color"))):
            return preset.paper_hue
        red, green, blue = (part ** (1 / 2.2) for part in linear_rgb(color_of(values)))
        return float(values.get("hue", 360 * colorsys.rgb_to_hsv(red, green, blue)[0]))

    if light.keys().isdisjoint({"color", "hue"}) or "color" not in reference:
        return 0.0
    return round((hue(light) - hue(reference) + 180) % 360 - 180, 1) + 0.0


async def _matched(job: Job[DigitalPlan], group: Group, targets: list[Sighting]) -> list[Values]:
    house = job.house
    sources = await house.database.read(
        lambda db: [pictures.of_frame(db, each.frame).source(house) for each in targets]
    )
    asked = group.own.source(house), sources, job.plan.matching, job.seed
    fits: list[dict[str, Any]] = await house.executor.run("labd.worker.matching:match", *asked, deadline_s=FIT_S)
    return [
        {name: round(fit[name], 4) for name in CHANGES if name in fit}
        | {"match_mse": round(fit["mse"], 6), "fitted": "yes" if fit.get("split", "train") == "train" else "no"}
        for fit in fits
    ]
