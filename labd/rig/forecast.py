"""How long steps will take, by walking through the same commands that the rig will send."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

from labd.core.colors import is_white
from labd.core.conditions import Step
from labd.core.setpoints import Lamp, Setpoint
from labd.rig.commands import commands, is_coarse
from labd.rig.lux import chance_of_a_miss, correction
from labd.rig.rig import Rig
from labd.rig.settling import STEADY_FRAMES
from labd.rig.visits import survey_order

MEAN_LATENCY = 0.625
"""Of the longest."""
SEARCH_VISITS = {True: 0.6, False: 1.7}
"""How many more levels a lux search tries after its first guess, in a white and in another colour."""


@dataclass(frozen=True)
class Pace:
    rig: Rig
    frames: int
    reference: Setpoint
    frame_s: float
    lux_s: float
    """From the light settling until the slowest sensor has read it."""

    @classmethod
    def of(cls, rig: Rig, frames: int, reference: Setpoint) -> Pace:
        frame_s = max(1 / rig.devices.cameras[name].settings.fps for name in reference.cameras)
        lux_s = max((rig.lag_s[name] + sensor.period_s / 2 for name, sensor in rig.devices.sensors.items()), default=0)
        return cls(rig, frames, reference, frame_s, lux_s)

    @property
    def turn_s(self) -> float:
        """One more level, and a reading of it."""
        timing = next(iter(self.rig.devices.lights.values())).settings
        return MEAN_LATENCY * timing.latency_s + timing.fade_s + self.lux_s + 3 * self.frame_s

    def missing_s(self, setpoint: Setpoint) -> float:
        """For a calibrated lux target. A miss costs a turn and the frames again; on a coarse dimmer, a search too."""
        rig = self.rig
        target = (setpoint.lux or 0) / correction(setpoint, rig.settings.lux_correction)[0]
        steps = rig.devices.lights[setpoint.lamps[0].name].steps
        turns = 2.5 if is_coarse(steps) else 1
        again_s = max(self.frames * self.frame_s - self.lux_s, 0)  # A turn's own reading is taken meanwhile.
        return chance_of_a_miss(target, rig.tolerance.count_lux, steps) * (turns * self.turn_s + again_s)


class _Walk:
    def __init__(self, pace: Pace) -> None:
        self.pace, self.seconds = pace, 0.0
        self._lamps: dict[str, Lamp] = {}
        self._exposures_us: tuple[tuple[str, int], ...] = ()

    def visit(self, setpoint: Setpoint, frames: int = 1) -> None:
        pace = self.pace
        if setpoint.lux and not setpoint.lamps[0].level:
            setpoint = setpoint.at_level(1 + hash((setpoint.lux, setpoint.lamps[0].color.xy)) % 99)  # Some level.
        waited_s = 0.0
        for lamp in setpoint.lamps:
            light = pace.rig.devices.lights[lamp.name]
            for command in commands(self._lamps.get(lamp.name), lamp, light.steps, pace.rig.settings.reference.level):
                timing = light.settings
                latency_s = timing.latency_s * (MEAN_LATENCY if command.changes and not command.from_off else 1)
                waited_s = (STEADY_FRAMES + 0.5) * pace.frame_s
                self.seconds += latency_s + timing.fade_s + timing.switch_on_s * command.from_off
                self.seconds += waited_s + 1.5 * pace.frame_s
            self._lamps[lamp.name] = lamp
        if setpoint.exposures_us != self._exposures_us:
            self._exposures_us, waited_s = setpoint.exposures_us, 0
            self.seconds += 4 * pace.frame_s
        self.seconds += max((max(frames, STEADY_FRAMES) + 1) * pace.frame_s, pace.lux_s + pace.frame_s) - waited_s

    def survey(self, setpoint: Setpoint) -> None:
        self.visit(setpoint)
        if setpoint.lux:
            self.seconds += SEARCH_VISITS[is_white(setpoint.lamps[0].color)] * self.pace.turn_s

    def anchor(self, calibrated: bool) -> None:
        reference = self.pace.reference
        for setpoint in [reference] if calibrated else [reference.dark(), reference] * 2:
            self.visit(setpoint)


def choosing_exposures_s(pace: Pace) -> float:
    """What a calibration does before its sweep: a reference, a search for 15 lux, and three exposures a camera."""
    walk = _Walk(pace)
    walk.anchor(calibrated=False)
    return walk.seconds + pace.turn_s + 3 * len(pace.reference.cameras) * (pace.lux_s + 5 * pace.frame_s)


def durations_s(
    steps: list[Step], setpoints: list[Setpoint], pace: Pace, known: Callable[[Setpoint], bool], anchored: bool = False
) -> dict[int, float]:
    """Seconds for each set-up, with no fault and no wait for a person. `anchored`: the first has its baseline."""
    walk, reference, checks = _Walk(pace), pace.reference, pace.rig.settings.checks
    seconds = {}
    for setup, own in groupby(steps, lambda step: step.setup):
        began, surveyed = walk.seconds, {reference}
        if not anchored:
            walk.anchor(known(reference))
        anchored, todo, done = False, [setpoints[step.condition] for step in own], 0
        while block := todo[done : done + checks.every_steps]:
            if new := {setpoint for setpoint in block if setpoint not in surveyed and not known(setpoint)}:
                for setpoint in survey_order(new):
                    walk.survey(setpoint)
                walk.visit(reference)
                surveyed |= new
            due = walk.seconds + checks.every_s / pace.rig.settings.speed
            for setpoint in block:
                walk.visit(setpoint, pace.frames)
                if setpoint.lux and setpoint not in surveyed:
                    walk.seconds += pace.missing_s(setpoint)
                    surveyed.add(setpoint)
                done += 1
                if walk.seconds > due:
                    break
            walk.visit(reference)
        seconds[setup] = walk.seconds - began
    return seconds
