"""What a calibration run does before and after its sweep."""

from typing import Any

import numpy as np
from sqlalchemy import Connection

from labd.core.conditions import Design
from labd.core.factors import Values
from labd.core.plans.rig import PhysicalPlan
from labd.core.setpoints import Setpoint, setpoint_of
from labd.rig import looks
from labd.rig.calibration import LEVELS, Calibration
from labd.rig.commands import exact_level, is_coarse
from labd.rig.devices import Devices, gives
from labd.rig.flaws import StallError
from labd.rig.job import Job
from labd.rig.lux import unrounded
from labd.rig.references import References
from labd.rig.visits import Outcome, aim
from labd.store import designs, rigs, runs, trials
from labd_drivers.colors import PRESETS
from labd_drivers.light import dimmer_step

NATURAL_LUX = 15
NATURAL_LUMA = 118
"""Middle grey."""


def as_sweep(colors: list[str], devices: Devices) -> PhysicalPlan:
    """The default colours are as many of the presets as the lamp can give."""
    light, levels = next(iter(devices.lights.values())), list(LEVELS)
    if colors == list(PRESETS):
        colors = [name for name in colors if gives(light, PRESETS[name])] or colors
    if is_coarse(light.steps):
        levels = sorted({100 * dimmer_step(level, light.steps) / light.steps for level in LEVELS})
    return PhysicalPlan(sweep={"color": colors, "level": levels}, frames=1, order="listed")


async def choose_exposures(job: Job, reference: Values) -> Values:
    """Finds each camera's exposure for a natural picture at 15 lux, and returns the reference to go on with."""
    rig = job.rig
    lit = setpoint_of(reference, list(rig.devices.lights))
    references = References(rig, lit, None, still=True)
    await references.take(None)  # Proves that the lamp and the cameras work.
    if rig.devices.sensor:
        aimed = await aim(rig, Outcome(lit, await references.look_at(lit)), NATURAL_LUX, still=True)
        if aimed.flaw:
            raise StallError(str(aimed.flaw))
        lit = aimed.setpoint
    natural = {camera: await _natural_exposure_us(references, lit, camera) for camera in lit.cameras}
    unset = [name for name in natural if "exposure_us" not in rig.devices.cameras[name].settings.model_fields_set]
    chosen: Values = {f"{camera}.exposure_us": float(natural[camera]) for camera in unset}

    def save(db: Connection) -> None:
        designs.hold(db, job.run, chosen, manual=False)
        runs.add_provenance(db, job.run, natural_exposures_us=natural, reference=reference | chosen)

    await job.database.write(save)
    return reference | chosen


async def _natural_exposure_us(references: References, lit: Setpoint, camera: str) -> int:
    choices = references.rig.devices.cameras[camera].exposures_us()
    errors = {}
    low, high = 0, len(choices) - 1
    while low <= high:
        middle = (low + high) // 2
        seen = await references.look_at(Setpoint(lit.lamps, ((camera, choices[middle]),)))
        errors[choices[middle]] = error = looks.luma(seen.look.cells[camera]) - NATURAL_LUMA
        low, high = (middle + 1, high) if error < 0 else (low, middle - 1)
    return min(errors, key=lambda exposure_us: abs(errors[exposure_us]))


def finish(db: Connection, job: Job, design: Design) -> None:
    """Stores a new calibration, of the colours that were measured at every level."""
    provenance = runs.row(db, job.run)["provenance"]
    points: dict[str, list[tuple[float, dict[str, Any]]]] = {}
    light = next(iter(job.rig.devices.lights.values()))
    for step, look in sorted(trials.looks(db, job.run), key=lambda found: found[0]):
        values = design.conditions[design.steps[step - 1].condition].values
        level = exact_level(float(values["level"]), light.steps)
        points.setdefault(str(values["color"]), []).append((level, look))
    levels = {condition.values["level"] for condition in design.conditions}
    curves = {color: own for color, own in points.items() if len(own) == len(levels)}
    if not curves or not (baseline := trials.reference(db, job.run, 1)):
        return
    if sensor := job.rig.devices.sensor:
        readings = np.array([[look["lux"] for _, look in own] for own in curves.values()])
        for own, row in zip(curves.values(), unrounded(readings, sensor.count_lux).tolist(), strict=True):
            own[:] = [(level, look | {"lux": lux}) for (level, look), lux in zip(own, row, strict=True)]
    data = {
        "light": light.name,
        "reference": provenance["reference"],
        "reference_look": baseline["look"]["look"],
        "room": baseline["look"]["room"],
        "natural_exposures_us": provenance["natural_exposures_us"],
        "curves": curves,
    }
    summary = Calibration.from_json(0, data).summary()
    version = rigs.add_calibration(db, job.rig.settings.name, job.run, summary, data)
    runs.add_provenance(db, job.run, made_calibration={"version": version, **summary})
