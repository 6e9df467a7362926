"""Starts or resumes a run on the rig: a physical plan, or a calibration, which is a sweep that keeps its looks."""

import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from sqlalchemy import Connection

from labd.core.conditions import Condition, RigShape
from labd.core.factors import Values, describe
from labd.core.plans import parse_plan
from labd.core.plans.rig import CalibrationPlan, PhysicalPlan
from labd.core.setpoints import Setpoint, prefixes, setpoint_of
from labd.rig import calibrating
from labd.rig.calibration import Calibration
from labd.rig.job import Job
from labd.rig.references import References
from labd.rig.rig import Rig
from labd.rig.staging import INHERITS_SETUP
from labd.rig.sweep import Sweep
from labd.store import designs, events, rigs, runs

LIBRARIES = (
    "labd",
    "numpy",
    "opencv-python",
    "openvino",
    "torch",
    "ultralytics",
    "transformers",
    "pytradfri",
    "aiocoap",
)


NEAR_REFERENCE = 15
"""In percent of the dimmer's travel: about a stop."""


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def load_calibration(db: Connection, rig: Rig, number: int | None = None) -> Calibration | None:
    """The rig's latest, unless `number` names one. It is of no use once the first light is another."""
    number = number or rigs.latest_calibration(db, rig.settings.name)
    calibration = Calibration.from_json(number, rigs.calibration(db, number)["data"]) if number else None
    return calibration if calibration and [calibration.light] == list(rig.devices.lights)[:1] else None


def shape(rig: Rig, calibration: Calibration | None) -> RigShape:
    """An exposure in the settings is kept; a camera with none gets the calibration's."""
    natural = calibration.natural_exposures_us if calibration else {}
    exposures_us = {}
    for name, camera in rig.devices.cameras.items():
        chosen = "exposure_us" in camera.settings.model_fields_set or name not in natural
        exposures_us[name] = camera.settings.exposure_us if chosen else natural[name]
    return RigShape(list(rig.devices.lights), exposures_us, bool(rig.devices.sensors), rig.settings.reference)


def reference_of(conditions: list[Condition], rig: RigShape) -> Values:
    """Every lamp that the run uses, at the reference light, and every camera at the rig's own exposure."""
    values: Values = {}
    for prefix in prefixes(rig.lights).values():
        used = not prefix or any(condition.values[f"{prefix}level"] for condition in conditions)
        values |= {f"{prefix}level": rig.reference.level if used else 0.0, f"{prefix}color": rig.reference.color}
    # A colour sweep near that level has its checks at its own, which spares each of them two commands.
    if rig.lights and len(levels := {condition.values.get("level", 0) for condition in conditions}) == 1:
        level = float(levels.pop())
        values["level"] = level if level and abs(level - rig.reference.level) <= NEAR_REFERENCE else values["level"]
    exposures = {f"{camera}.exposure_us": float(us) for camera, us in rig.exposures_us.items()}
    return values | {name: us for name, us in exposures.items() if name in conditions[0].values}


class PhysicalRun:
    """Kept from one attempt to the next, so that a stall does not lose what has been surveyed."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._sweep: Sweep | None = None

    async def attempt(self) -> None:
        job, rig = self.job, self.job.rig
        provenance = await job.database.write(self._pin)
        reference = setpoint_of(provenance["reference"], list(rig.devices.lights))
        await rig.drop_silent_devices()
        await rig.open(reference.cameras, first=reference if provenance["calibration"] and not self._sweep else None)
        await job.database.write(self._note_devices)
        if not self._sweep:
            self._sweep = await self._prepare(provenance)
        await self._sweep.run()
        await job.database.write(self._finish, self._sweep)

    def _finish(self, db: Connection, sweep: Sweep) -> None:
        """In one transaction, so that a run that is cancelled or resumed at its very end makes no extra calibration."""
        if runs.try_move(db, self.job.run, "score", captured=True) and sweep.calibrating:
            calibrating.finish(db, self.job, sweep.design)

    async def _prepare(self, provenance: dict[str, Any]) -> Sweep:
        job, rig = self.job, self.job.rig
        plan = parse_plan((await job.database.read(runs.row, job.run))["plan"])
        reference, calibration = provenance["reference"], None
        if isinstance(plan, CalibrationPlan):
            if "natural_exposures_us" not in provenance:
                reference = await calibrating.choose_exposures(job, reference)
        elif provenance["calibration"]:
            calibration = await job.database.read(load_calibration, rig, provenance["calibration"])
        sweep = plan if isinstance(plan, PhysicalPlan) else calibrating.as_sweep(plan.colors, rig.devices)  # type: ignore[union-attr]
        references = References(rig, setpoint_of(reference, list(rig.devices.lights)), calibration, sweep.still)
        design = await job.database.read(designs.load, job.run)
        # An open camera knows its own limits, which the settings may not have told.
        for exposures_us in {setpoint_of(each.values, []).exposures_us for each in design.conditions}:
            rig.devices.check(Setpoint((), exposures_us))
        return Sweep(job, sweep, design, references, sweep is not plan)

    def _pin(self, db: Connection) -> dict[str, Any]:
        """On a run's first turn, fixes what depends on the runs before it."""
        run, rig = self.job.run, self.job.rig
        stored = runs.row(db, run)
        if "reference" not in stored["provenance"]:
            calibration = load_calibration(db, rig)
            conditions = designs.conditions(db, run)
            left = rigs.standing(db, rig.settings.name).values
            inherits_setup = not conditions[0].manual and not stored["plan"].get("manual")
            if left and inherits_setup:
                designs.hold(db, run, left, manual=True)
                events.add(db, rig.settings.name, run, "setup", f"labelled as the bench was left: {describe(left)}")
            settings = rig.settings.model_dump(mode="json", include={"checks", "lux_correction", "speed"})
            runs.add_provenance(
                db,
                run,
                reference=reference_of(conditions, shape(rig, calibration)),
                calibration=calibration.version if calibration and stored["kind"] == "physical" else None,
                settings=settings,
                **{INHERITS_SETUP: inherits_setup},
            )
        provenance: dict[str, Any] = runs.row(db, run)["provenance"]
        return provenance

    def _note_devices(self, db: Connection) -> None:
        run, rig = self.job.run, self.job.rig
        virtual = {"simulated": True} if rig.settings.simulated else {}  # A hub or a serial port cannot tell.
        devices = {name: asdict(info) | virtual for name, info in rig.devices.opened.items()}
        provenance = runs.row(db, run)["provenance"]
        for name, now in (devices | {"versions": versions()}).items():
            then = provenance["versions"] if name == "versions" else provenance.get("devices", {}).get(name, now)
            if then != now:
                events.add(db, rig.settings.name, run, "provenance", f"{name} was {then}, and is now {now}")
        runs.add_provenance(db, run, devices=provenance.get("devices", {}) | devices, versions=versions())
        if any(info.simulated for info in rig.devices.opened.values()):
            runs.update(db, run, simulated=True)
