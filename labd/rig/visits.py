"""Visits to a run's setpoints.

A trial is good only if its light matches an independent look at the same setpoint: the calibration's, or that of a
survey visit with a passed check between the two. No single fault, whatever it is, can then produce a good trial.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from labd.core.setpoints import Setpoint
from labd.rig import lux
from labd.rig.calibration import Curve
from labd.rig.commands import is_coarse
from labd.rig.flaws import Flaw, Kind, StallError
from labd.rig.looks import Look
from labd.rig.observations import Observation
from labd.rig.references import Baseline, References
from labd.rig.rig import Rig
from labd.rig.verdicts import compare, differences, inspect, plausible_color, same_reading, stuck_sensor
from labd_drivers.light import dimmer_step

SEARCH_TRIES = 15
CALIBRATED = 4 / 3
"""How much wider the tolerance is for a look that was interpolated."""


@dataclass(frozen=True)
class Known:
    """How a setpoint is reached, and how it then looks."""

    setpoint: Setpoint
    """With the level that its lux needs."""
    look: Look
    surveyed: bool = True
    out_of_reach: str | None = None


@dataclass(frozen=True)
class Outcome:
    setpoint: Setpoint
    seen: Observation
    flaw: Flaw | None = None
    out_of_reach: str | None = None


class Visits:
    """Holds what is known under one baseline."""

    def __init__(self, references: References, baseline: Baseline) -> None:
        self.references, self.baseline = references, baseline
        self.rig, self.calibration = references.rig, references.calibration
        self._known: dict[Setpoint, Known] = {}
        self._unchecked: dict[Setpoint, Known] = {}
        self._doubted: set[Setpoint] = set()
        self._corrected: dict[Setpoint, Setpoint] = {}
        """Lux setpoints that the calibration's own level has missed, each at a better one."""
        self._missed: set[Setpoint] = set()
        """Those that a search's level has missed. Once is no fault, since a search can end at the edge of a count."""
        self._sensor_in_doubt = False

    async def require_live_sensor(self, checked: Look) -> None:
        """A sensor that is stuck at the reference's reading passes the check, and then agrees with its own survey.

        To do both it must hold one reading from the last survey visit to the check, so only that calls for proof.
        """
        lamps = self.references.setpoint.lamps
        surveyed = [known.look for known in self._unchecked.values() if known.setpoint.lamps != lamps]
        if self._sensor_in_doubt or (surveyed and same_reading(surveyed[-1], checked, self.rig.tolerance)):
            flaw = await self.references.prove_sensor(self.baseline, checked)
            self._sensor_in_doubt = flaw is not None
            if flaw:
                self.after_check(passed=False)
                raise StallError(str(flaw))

    def after_check(self, passed: bool) -> None:
        if passed:
            self._known |= self._unchecked
        self._unchecked = {}

    def knows(self, setpoint: Setpoint) -> bool:
        if setpoint in self._known or setpoint == self.references.setpoint:
            return True
        return setpoint not in self._doubted and self._curve(setpoint) is not None

    async def survey(self, setpoint: Setpoint) -> Outcome:
        """Finds out how a setpoint looks. That counts once the next check has passed."""
        start = self._first_guess(setpoint)
        seen = await self.rig.visit(start)
        if seen.arrival.unseen:
            return await self._learn(setpoint, await self._by_way_of_reference(start))
        return await self._learn(setpoint, Outcome(start, seen, self._inspect(seen)))

    async def measure(self, setpoint: Setpoint, frames: int, first_try: bool = True) -> Outcome | None:
        """None if the level for a lux setpoint had to be searched for; the step is then tried again after a check."""
        known = self._expected(setpoint)
        tolerance = self.rig.tolerance.times(1 if known.surveyed else CALIBRATED)
        room = self._room(setpoint)
        seen = await self.rig.visit(known.setpoint, frames)
        outcome = Outcome(known.setpoint, seen, self._inspect(seen) or compare(seen, known.look, room, tolerance))
        if not outcome.flaw and seen.arrival.unseen and not seen.look.sighted:
            outcome = await self._by_way_of_reference(known.setpoint, frames)
            outcome = replace(outcome, flaw=outcome.flaw or compare(outcome.seen, known.look, room, tolerance))
        if outcome.flaw:
            if outcome.flaw.kind not in {Kind.FROZEN, Kind.DAMAGED, Kind.UNSTEADY, Kind.UNPOWERED}:
                self._doubt(setpoint)  # It may be the expectation that is wrong.
            return outcome
        if self._on_target(outcome, 1 if known.surveyed or known.out_of_reach else lux.SURE):
            return outcome
        if known.out_of_reach:
            return replace(outcome, out_of_reach=known.out_of_reach)
        if first_try and not known.surveyed and (better := self._after_miss(outcome)):
            self._corrected[setpoint] = better
            return await self.measure(setpoint, frames, first_try=False)
        self._doubt(setpoint)
        if known.surveyed and setpoint in self._missed:
            detail = f"the sensor reads {outcome.seen.look.lux:.4g} lx for {self._target(setpoint):.4g}"
            return replace(outcome, flaw=Flaw(Kind.OFF_TARGET, detail))
        if known.surveyed:
            self._missed.add(setpoint)
        outcome = await self._learn(setpoint, outcome)
        return outcome if outcome.flaw else None

    def _after_miss(self, missed: Outcome) -> Setpoint | None:
        """The calibration vouches for the next level too. On a coarse dimmer, that is no nearer."""
        lamp, target = missed.setpoint.lamps[0], self._target(missed.setpoint)
        steps, read = self.rig.devices.lights[lamp.name].steps, missed.seen.look.lux or 0
        step = lux.step_after_miss(target, dimmer_step(lamp.level, steps), read, steps, self.rig.tolerance.count_lux)
        return missed.setpoint.at_level(100 * step / steps) if step and not is_coarse(steps) else None

    async def _learn(self, setpoint: Setpoint, outcome: Outcome) -> Outcome:
        if setpoint.lux and not outcome.flaw:
            outcome = await self._aim(outcome)
        if not outcome.flaw:
            outcome = replace(outcome, flaw=self._unlikely(outcome))
        if not outcome.flaw:
            self._unchecked[setpoint] = Known(outcome.setpoint, outcome.seen.look, True, outcome.out_of_reach)
        return outcome

    async def _aim(self, start: Outcome) -> Outcome:
        still = self.references.still
        best = await aim(self.rig, start, self._target(start.setpoint), still)
        if best.flaw or self._on_target(best):
            return best
        ends = [await self.rig.visit(start.setpoint.at_level(level)) for level in (0.01, 100)]
        if flaw := self._inspect(ends[0]) or self._inspect(ends[1]):
            return replace(best, flaw=flaw)
        low, high = (end.look.lux or 0 for end in ends)
        level, target = best.setpoint.lamps[0].level, self._target(start.setpoint)
        steps = self.rig.devices.lights[start.setpoint.lamps[0].name].steps
        # A search that a fault led astray must not pass for a target that cannot be reached.
        nearest = lux.is_nearest(best.seen.look.lux or 0, target, low, high, steps, self.rig.tolerance.count_lux)
        if not nearest or (low < target < high and not is_coarse(steps)):
            return replace(best, flaw=Flaw(Kind.OFF_TARGET, f"the search ended at level {level:.3g} %"))
        return replace(best, out_of_reach=self._reach(start.setpoint, low, high))

    async def _by_way_of_reference(self, setpoint: Setpoint, frames: int = 1) -> Outcome:
        """For a change that did not show: it was too small, too dark, or ignored. From the reference it must show."""
        reference = self.references.setpoint
        seen = await self.rig.visit(reference)
        flaw = self._inspect(seen) or compare(seen, self.baseline.look, self.baseline.room, self.rig.tolerance)
        if flaw:
            return Outcome(setpoint, seen, flaw)
        seen = await self.rig.visit(setpoint, frames)
        flaw = self._inspect(seen)
        if not flaw and self.baseline.look.sighted:
            before = {lamp.name: lamp for lamp in reference.lamps}
            for command in seen.arrival.unseen:
                if command.changes and command.is_large(before[command.light]):
                    flaw = Flaw(Kind.IGNORED, f"nothing changed after {command}")
        return Outcome(setpoint, seen, flaw)

    def _unlikely(self, outcome: Outcome) -> Flaw | None:
        """Catches a light that is wrong in the same way every time, which a second visit would only confirm."""
        setpoint, look, room = outcome.setpoint, outcome.seen.look, self._room(outcome.setpoint)
        if curve := self._curve(setpoint):
            expected = curve.look(self.rig.exact_level(setpoint))
            return compare(outcome.seen, expected, room, self.rig.tolerance.times(5))
        bright = any(lamp.level >= self.rig.settings.reference.level for lamp in setpoint.lamps)
        if room and bright and not differences(room, look, self.rig.tolerance):
            return Flaw(Kind.UNPOWERED, "only the room's own light is there")
        lit, white = setpoint.lit, self.references.setpoint.lit
        if room and len(lit) == len(white) == 1:
            if (lit[0].name, lit[0].color) == (white[0].name, white[0].color) and (
                flaw := stuck_sensor(self.baseline.look, look, self.rig.tolerance)
            ):
                return flaw
            return plausible_color(look, lit[0].color, self.baseline.look, white[0].color, room)
        return None

    def _expected(self, setpoint: Setpoint) -> Known:
        if setpoint == self.references.setpoint:
            return Known(setpoint, self.baseline.look)
        curve = self._curve(setpoint)
        if setpoint in self._known or not curve:
            return self._known[setpoint]
        start = self._corrected.get(setpoint) or self._first_guess(setpoint)
        low, high = curve.lux_range()
        beyond = setpoint.lux and not low <= self._target(setpoint) <= high
        reach = self._reach(setpoint, low, high) if beyond else None
        return Known(start, curve.look(self.rig.exact_level(start)), False, reach)

    def _doubt(self, setpoint: Setpoint) -> None:
        self._known.pop(setpoint, None)
        self._doubted.add(setpoint)

    def _curve(self, setpoint: Setpoint) -> Curve | None:
        usable = self.calibration and self.baseline.calibrated and self.calibration.covers(setpoint)
        return self.calibration.curve(setpoint) if self.calibration and usable else None

    def _first_guess(self, setpoint: Setpoint) -> Setpoint:
        if not setpoint.lux:
            return setpoint
        lamp, target = setpoint.lamps[0], self._target(setpoint)
        steps = self.rig.devices.lights[lamp.name].steps
        if self.calibration and self.calibration.room.lux is not None:
            return setpoint.at_level(self.calibration.nearest_curve(lamp.color).level_for(target, steps))
        reference = dimmer_step(self.references.setpoint.lamps[0].level, steps)
        step = lux.next_step(target, {reference: self.baseline.look.lux or 0}, steps) or reference
        return setpoint.at_level(100 * step / steps)

    def _room(self, setpoint: Setpoint) -> Look | None:
        return self.baseline.room if setpoint.exposures_us == self.references.setpoint.exposures_us else None

    def _target(self, setpoint: Setpoint) -> float:
        """As the sensor would read it."""
        return (setpoint.lux or 0) / lux.correction(setpoint, self.rig.settings.lux_correction)[0]

    def _on_target(self, outcome: Outcome, share: float = 1) -> bool:
        """The trial's own reading must prove it, rounding included: a fault may have led the search astray."""
        if not (target := self._target(outcome.setpoint)):
            return True
        return lux.on_target(outcome.seen.look.lux or 0, target, self.rig.tolerance.count_lux, share)

    def _reach(self, setpoint: Setpoint, low: float, high: float) -> str:
        return lux.out_of_reach(setpoint, low, high, self.rig.settings.lux_correction)

    def _inspect(self, seen: Observation) -> Flaw | None:
        return inspect(seen, self.rig.tolerance, self.references.still)


def survey_order(setpoints: Iterable[Setpoint]) -> list[Setpoint]:
    """Few commands; and not the trials' order, so that the two visits to a setpoint come from different sides."""

    def key(setpoint: Setpoint) -> tuple[object, ...]:
        colors, levels = [str(lamp.color) for lamp in setpoint.lamps], [lamp.level for lamp in setpoint.lamps]
        return colors, setpoint.lux or 0, levels, setpoint.exposures_us

    return sorted(setpoints, key=key)


async def aim(rig: Rig, start: Outcome, target: float, still: bool) -> Outcome:
    """Turns the first lamp's dimmer until the sensor reads `target`, or as near as it gets."""
    steps = rig.devices.lights[start.setpoint.lamps[0].name].steps
    tried: dict[int, Outcome] = {}
    outcome = start
    for _ in range(SEARCH_TRIES):
        if outcome.flaw or lux.on_target(outcome.seen.look.lux or 0, target, rig.tolerance.count_lux, lux.CENTRED):
            return outcome
        tried[dimmer_step(outcome.setpoint.lamps[0].level, steps)] = outcome
        step = lux.next_step(target, {step: each.seen.look.lux or 0 for step, each in tried.items()}, steps)
        if step is None:
            break
        setpoint = start.setpoint.at_level(100 * step / steps)
        seen = await rig.visit(setpoint)
        outcome = Outcome(setpoint, seen, inspect(seen, rig.tolerance, still))
    return min(tried.values(), key=lambda each: abs((each.seen.look.lux or 0) - target))
