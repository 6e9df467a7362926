"""The capture loop. Everything that it needs is in the store, so a stall, a pause and a crash all resume alike."""

import time
from collections.abc import Iterator
from itertools import islice

from labd.core.conditions import Design, Step
from labd.core.errors import LabdError
from labd.core.factors import Values, describe
from labd.core.plans.rig import PhysicalPlan
from labd.core.setpoints import setpoint_of
from labd.rig import lux
from labd.rig.flaws import StallError
from labd.rig.forecast import Pace, durations_s
from labd.rig.job import Job
from labd.rig.keeper import Keeper
from labd.rig.recorder import Recorder, trial_of
from labd.rig.references import Baseline, References
from labd.rig.segmenting import assign_segment
from labd.rig.staging import ask, looks_untouched, query_sensor, query_untouched, stage
from labd.rig.verdicts import sensor_left_behind, verified_by
from labd.rig.visits import Outcome, survey_order
from labd.store import rigs, runs, trials

CALIBRATION_RESTARTS = 3


class Sweep:
    def __init__(self, job: Job, plan: PhysicalPlan, design: Design, references: References, calibrating: bool) -> None:
        self.job, self.plan, self.design, self.references = job, plan, design, references
        self.calibrating = calibrating
        self.rig, self.checks = job.rig, job.rig.settings.checks
        self._setpoints = [setpoint_of(each.values, list(self.rig.devices.lights)) for each in design.conditions]
        self._recorder = Recorder(job.database, job.files, job.run)
        self._keeper: Keeper | None = None
        self._todo: dict[int, dict[int, Step]] = {}
        """By set-up, then by number."""
        self._tally = trials.Tally(set(), {})
        self._block_size = self.checks.every_steps
        self._restarts = 0
        self._paced_at = len(design.steps)

    async def run(self) -> None:
        """Returns when every step has a good trial, cannot be reached, or has used up its attempts."""
        try:
            while first := await self._next_setup():
                await self._work_through(first)
        finally:
            await self._recorder.flush()

    async def _load_pending_steps(self) -> None:
        self._tally = await self.job.database.read(trials.tally, self.job.run)
        self._todo = {}
        for step in self.design.steps:
            if step.number not in self._tally.settled and not self._spent(step):
                self._todo.setdefault(step.setup, {})[step.number] = step

    async def _next_setup(self) -> Step | None:
        """The first step of the set-up to work on, which is the one on the bench if that needs any work."""
        await self._load_pending_steps()
        firsts = {step.setup: step for step in reversed(self.design.steps)}
        if unchecked := await self.job.database.read(trials.unchecked_setup, self.job.run):
            return firsts[unchecked]
        standing = await self.job.database.read(rigs.standing, self.rig.settings.name)
        waiting = [firsts[setup] for setup in self._todo]
        if standing.run == self.job.run:
            standing_first = [step for step in waiting if step.setup == standing.setup]
        else:
            standing_first = [step for step in waiting if self._setup_of(step) == standing.values]
        return next(iter(standing_first + waiting), None)

    async def _work_through(self, first: Step) -> None:
        """Returns when the set-up is done, or when its trials or its baseline have been withdrawn."""
        self._require_disk()  # Before any check, since a passed one would end the stall that this causes.
        wanted, setup = self._setup_of(first), first.setup
        planned = bool(self.plan.manual) or not self.rig.devices.lights
        if await stage(self.job, self.references, setup, first.placement, wanted, planned):
            self._keeper = None
            return
        if not self._keeper or self._keeper.setup != setup:
            self._keeper = await Keeper.find(self.job, self._recorder, self.references, setup)
        if not self._keeper:
            self._keeper = await self._begin(setup, wanted)
            if not self._keeper:
                return
            await self._load_pending_steps()  # A change of the bench may have superseded trials.
        elif not await self._check(self._keeper, wanted):
            return
        todo = self._todo.get(setup, {})
        while todo and await self._block(self._keeper, list(islice(todo.values(), self._block_size)), wanted):
            await self._revise_time_left(self._keeper)

    async def _begin(self, setup: int, wanted: Values) -> Keeper | None:
        """Takes a set-up's reference. None, with nothing stored, if a person had to be asked to put it right."""
        if not await self._hand_set_lux_is_right(setup, wanted):
            return None
        before = await self.job.database.read(trials.previous_reference, self.job.run)
        previous = Baseline.from_json(before["look"]) if before else None
        baseline, seen = await self.references.take(previous)
        if before and previous:
            earlier = self._setup_of(next(step for step in self.design.steps if step.setup == before["setup"]))
            untouched = looks_untouched(earlier, wanted, previous, baseline)
            if untouched and await query_untouched(self.job, self.references, setup, wanted):
                return None
            held = not self.rig.devices.lights and sensor_left_behind(previous.look, baseline.look, self.rig.tolerance)
            if held and await query_sensor(self.job, self.references, setup, wanted):
                return None
        segment = await assign_segment(self.job, self.design, setup, baseline, self.references.still)
        return await Keeper.begin(self.job, self._recorder, self.references, setup, segment, baseline, seen)

    async def _block(self, keeper: Keeper, steps: list[Step], wanted: Values) -> bool:
        """Surveys what is new, measures, and closes with a check. A rejection brings that check forward."""
        visits = keeper.visits
        new = {self._setpoints[step.condition]: step for step in reversed(steps)}
        surveyed = survey_order(setpoint for setpoint in new if not visits.knows(setpoint))
        for setpoint in self._until_check_is_due(surveyed):
            outcome = await visits.survey(setpoint)
            if outcome.flaw:
                await self._record(keeper, new[setpoint], outcome)
                break
        if surveyed and not await self._check(keeper, wanted):
            return False

        for step in self._until_check_is_due(steps):
            if visits.knows(self._setpoints[step.condition]) and not self._spent(step):
                self._require_disk()
                if measured := await visits.measure(self._setpoints[step.condition], self.plan.frames):
                    await self._record(keeper, step, measured)
                    if measured.flaw:
                        break
        if not await self._check(keeper, wanted):
            return False
        if any(step.number not in self._todo[step.setup] for step in steps):
            self.job.progressed()
        self._block_size = min(self.checks.every_steps, self._block_size * 2)
        return True

    def _until_check_is_due[T](self, work: list[T]) -> Iterator[T]:
        due = time.monotonic() + self.checks.every_s / self.rig.settings.speed
        for item in work:
            yield item
            if time.monotonic() > due:
                return

    async def _check(self, keeper: Keeper, wanted: Values) -> bool:
        size, self._block_size = self._block_size, max(1, self._block_size * 2 // 3)  # Less to lose while checks fail.
        if not await keeper.check(wanted, all_or_nothing=self.calibrating):
            self._keeper, self._restarts = None, self._restarts + self.calibrating
            if self._restarts > CALIBRATION_RESTARTS:
                raise LabdError("the bench keeps changing, and a calibration needs it still; see the run's events")
            return False
        self._block_size = size
        return True

    async def _record(self, keeper: Keeper, step: Step, outcome: Outcome) -> None:
        factor, uncorrected = lux.correction(outcome.setpoint, self.rig.settings.lux_correction)
        seen, room = outcome.seen, keeper.visits.baseline.room
        status = "rejected" if outcome.flaw else "unreachable" if outcome.out_of_reach else "ok"
        trial = trial_of(
            seen,
            step.number,
            step.setup,
            factor,
            status=status,
            reason=str(outcome.flaw) if outcome.flaw else outcome.out_of_reach,
            verified_by=None if outcome.flaw else verified_by(seen.look, self.rig.tolerance),
            reference=keeper.reference,
            segment=keeper.segment,
            level_set=round(outcome.setpoint.lamps[0].level, 2) if outcome.setpoint.lamps else None,
            lux_uncorrected=None if seen.look.lux is None else uncorrected,
            room_lux=room and room.lux,
            look=seen.look.to_json() if self.calibrating and status == "ok" else None,
        )
        await self._recorder.add(trial, seen, self.plan.frames if status == "ok" else 1)
        if outcome.flaw:
            self._tally.rejections[step.number] = self._tally.rejections.get(step.number, 0) + 1
            self.rig.forget()
        if not outcome.flaw or self._spent(step):
            del self._todo[step.setup][step.number]
        if outcome.flaw and self._spent(step):
            condition = describe(self.design.conditions[step.condition].values)
            await self.job.note("gave_up", f"step {step.number} ({condition}) was rejected too often: {outcome.flaw}")

    async def _hand_set_lux_is_right(self, setup: int, wanted: Values) -> bool:
        if "lux" not in wanted:
            return True
        read, target = (await self.references.look_at(self.references.setpoint)).look.lux or 0, float(wanted["lux"])
        if lux.on_target(read, target, self.rig.tolerance.count_lux):
            return True
        words = f"The sensor reads {read:.3g} lx, not {target:g}. Turn the lamp {'up' if read < target else 'down'}"
        await ask(self.job, self.references, setup, wanted, f"{words}, and confirm.")
        return False

    async def _revise_time_left(self, keeper: Keeper) -> None:
        left = sum(map(len, self._todo.values()))
        if 0 < left <= 0.95 * self._paced_at:
            self._paced_at = left
            steps = [step for own in self._todo.values() for step in own.values()]
            pace = Pace.of(self.rig, self.plan.frames, self.references.setpoint)
            seconds = sum(durations_s(steps, self._setpoints, pace, keeper.visits.knows, anchored=True).values())
            unmeasured = len(self.design.steps) - await self.job.database.read(runs.steps_ok, self.job.run)
            await self.job.database.write(runs.update, self.job.run, step_s=seconds / max(unmeasured, 1))

    def _require_disk(self) -> None:
        min_free_gb = self.rig.settings.min_free_gb
        if self.job.files.free_bytes() < min_free_gb * 1e9:
            raise StallError(f"the disk has under min_free_gb = {min_free_gb:g} free; free some, and the run goes on")

    def _spent(self, step: Step) -> bool:
        return self._tally.rejections.get(step.number, 0) >= self.checks.attempts

    def _setup_of(self, step: Step) -> Values:
        return self.design.conditions[step.condition].setup
