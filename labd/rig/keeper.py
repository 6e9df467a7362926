"""Keeps a set-up anchored to its reference, and decides what a failed check means for the run."""

import time
from typing import Any

from sqlalchemy import Connection

from labd.core.factors import Values
from labd.core.setups import is_bare
from labd.rig.bench_state import is_warm_up
from labd.rig.flaws import Flaw, Kind, StallError
from labd.rig.job import Job
from labd.rig.looks import Look
from labd.rig.observations import Observation
from labd.rig.recorder import Recorder, trial_of
from labd.rig.references import Baseline, References
from labd.rig.visits import Visits
from labd.store import rigs, trials

CHECK_TRIES = 3
_OF_THE_CHECK_ITSELF = frozenset(
    {Kind.IGNORED, Kind.WRONG_COLOR, Kind.UNSTEADY, Kind.LOST_LOCK, Kind.FROZEN, Kind.DAMAGED, Kind.SENSOR}
)
_LASTING = {Kind.DRIFT: 1, Kind.ROOM_DARKER: 0.25, Kind.CAMERA_MOVED: 0.1, Kind.OBJECT_MOVED: 0.1}
"""Changes that a run can live with, and for how much of its patience it first waits for them to pass."""
_WARM_UP_GRACE_FRACTION = 0.1
"""Warm-up does not pass, so this wait only lets a larger drift that has just begun show its size."""


class Keeper:
    """Lives as long as its baseline does, through stalls."""

    def __init__(self, job: Job, recorder: Recorder, visits: Visits, setup: int, reference: int, segment: int) -> None:
        self.job, self.recorder, self.visits, self.setup, self.reference = job, recorder, visits, setup, reference
        self.segment = segment
        self._trouble: tuple[Kind, float] | None = None

    @classmethod
    async def find(cls, job: Job, recorder: Recorder, references: References, setup: int) -> Keeper | None:
        if stored := await job.database.read(trials.reference, job.run, setup):
            visits = Visits(references, Baseline.from_json(stored["look"]))
            return cls(job, recorder, visits, setup, stored["id"], stored["segment"])
        return None

    @classmethod
    async def begin(
        cls,
        job: Job,
        recorder: Recorder,
        references: References,
        setup: int,
        segment: int,
        baseline: Baseline,
        seen: Observation,
    ) -> Keeper:
        trial = trial_of(seen, None, setup, segment=segment, role="reference", look=baseline.to_json())
        await recorder.add(trial, seen, 1)
        keeper = cls(job, recorder, Visits(references, baseline), setup, await recorder.flush(), segment)
        if references.calibration and not baseline.calibrated:
            version = references.calibration.version
            await job.note("calibration", f"the bench no longer looks as in calibration {version}; surveying instead")
        await job.is_going()
        return keeper

    async def check(self, standing: Values, all_or_nothing: bool) -> bool:
        """True if it passed, False if the baseline has been retired; stalls while there is hope that it will pass."""
        look, flaw = await self._verdict()
        self.visits.after_check(passed=flaw is None)
        if flaw is None:
            self._trouble = None
            await self.job.is_going()
            return True

        await self._supersede(flaw)
        flaw = await self.visits.references.diagnose(self.visits.baseline, flaw)
        await self.job.database.write(trials.explain_superseded, self.job.run, str(flaw))
        if not self._trouble or self._trouble[0] != flaw.kind:
            self._trouble = flaw.kind, time.monotonic()
        settings = self.job.rig.settings
        waited_s = (time.monotonic() - self._trouble[1]) * settings.speed
        warming_up = flaw.kind is Kind.DRIFT and is_warm_up(self.visits.baseline.look, look, self.job.rig.tolerance)
        grace_fraction = _WARM_UP_GRACE_FRACTION if warming_up else _LASTING.get(flaw.kind)
        if grace_fraction is None or waited_s < grace_fraction * settings.checks.patience_s:
            raise StallError(str(flaw))
        # What a person set up may no longer be what the labels say.
        lamp_was_turned = flaw.kind is Kind.DRIFT and not warming_up and not self.job.rig.devices.lights
        by_hand = flaw.kind is Kind.OBJECT_MOVED or lamp_was_turned
        everything = all_or_nothing or flaw.kind is Kind.ROOM_DARKER
        await self.job.database.write(self._retire, flaw, by_hand and not is_bare(standing), everything)
        conclusion = "That is within a lamp's warm-up" if warming_up else "The change has lasted"
        await self.job.note("reference", f"{flaw}. {conclusion}, so a new reference is taken")
        return False

    async def _verdict(self) -> tuple[Look, Flaw | None]:
        rig = self.job.rig
        # A lamp that has drifted must come well back, or the run would stall again at once.
        tolerance = rig.tolerance.times(0.6 if self._trouble and self._trouble[0] is Kind.DRIFT else 1)
        for _ in range(CHECK_TRIES):
            seen, flaw = await self.visits.references.check(self.visits.baseline, tolerance)
            verdict: dict[str, Any] = {"status": "rejected", "reason": str(flaw)} if flaw else {}
            trial = trial_of(
                seen, None, self.setup, segment=self.segment, role="check", reference=self.reference, **verdict
            )
            await self.recorder.add(trial, seen, 0)
            if flaw:
                rig.forget()
            if not flaw or flaw.kind not in _OF_THE_CHECK_ITSELF:
                break
        await self.recorder.flush()
        if not flaw:
            await self.visits.require_live_sensor(seen.look)
        return seen.look, flaw

    async def _supersede(self, flaw: Flaw) -> None:
        if lost := await self.job.database.write(trials.supersede_unchecked, self.job.run, trials.FAILED_CHECK):
            await self.job.note("superseded", f"{lost} trials since the last good check will be redone ({flaw})")

    def _retire(self, db: Connection, flaw: Flaw, ask_again: bool, everything: bool) -> None:
        retire = trials.supersede_setup if everything else trials.retire_references
        retire(db, self.job.run, self.setup, str(flaw))
        if ask_again:
            rigs.doubt_standing(db, self.job.rig.settings.name, change=str(flaw))
