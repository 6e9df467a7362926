"""Lux setpoints: the search for a level, and corrections for colour."""

import math
from functools import lru_cache
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from labd.core.colors import is_white
from labd.core.setpoints import Setpoint

PROMISE = 0.03
SURE, CENTRED = 0.9, 2 / 3
"""Shares of the promise: for one reading to prove it, and for a search, which leaves room for later drift."""
DOUBLINGS = 6.3
"""Over the dimmer's whole travel; only a first guess at the slope."""
CALIBRATION_ERROR = 0.005
"""How far a calibrated level's light strays, either way, by interpolation and the bulb's warmth."""


def on_target(lux: float, target: float, count_lux: float, share: float | None = None) -> bool:
    """Within 3 % or one count; or within a `share` of that, less the half count by which a reading is rounded."""
    allowed = max(PROMISE * target, count_lux)
    return abs(lux - target) <= (max(allowed * share - count_lux / 2, 0.51 * count_lux) if share else allowed)


@lru_cache(maxsize=1024)
def chance_of_a_miss(target: float, count_lux: float, steps: int) -> float:
    """That the first reading at a calibration's level does not prove `target`. It turns on where the counts fall."""
    half_step = DOUBLINGS * math.log(2) / steps / 2
    spread = np.linspace(-0.95, 0.95, 20)
    error = CALIBRATION_ERROR + count_lux / 3 / target  # The calibration was itself read in counts.
    lights = target * (1 + np.add.outer(half_step * spread, error * spread).ravel())
    readings = (lights / count_lux).round() * count_lux if count_lux else lights
    return fmean(not on_target(reading, target, count_lux, SURE) for reading in readings.tolist())


def next_step(target: float, tried: dict[int, float], steps: int) -> int | None:
    """The dimmer step to try next, given the lux at those tried; None when no other can be nearer."""
    low = max((step for step, lux in tried.items() if lux < target), default=0)
    high = min((step for step, lux in tried.items() if lux >= target and step > low), default=steps + 1)
    if high - low <= 1:
        return None
    bracketed = low in tried and high in tried
    near, *others = [low, high] if bracketed else sorted(tried, key=lambda step: abs(step - (low or high)))
    slope = DOUBLINGS * math.log(2) / steps
    if others and (rise := _log(tried[others[0]]) - _log(tried[near])) * (run := others[0] - near) > 0:
        slope = rise / run if bracketed or abs(run) > steps / 20 else slope
    guess = near + (_log(target) - _log(tried[near])) / slope
    if bracketed and len(tried) > 5:
        guess = (low + high) / 2  # A curve that is not exponential would make interpolation creep.
    return min(max(round(guess), low + 1), high - 1)


def step_after_miss(target: float, step: int, read: float, steps: int, count_lux: float) -> int | None:
    """A calibration misses narrowly, so the light is taken to lie at the near edge of the count that was read."""
    return next_step(target, {step: read + math.copysign(count_lux / 2, target - read)}, steps)


def is_nearest(lux: float, target: float, low: float, high: float, steps: int, count_lux: float) -> bool:
    """Whether `lux` is as near to `target` as a dimmer with this range and resolution can get."""
    one_step = math.expm1((_log(high) - _log(low)) / steps)
    reachable = min(max(target, low), high)
    return abs(lux - reachable) <= max(one_step, 0.02) * reachable + count_lux / 2 and high > low


def _log(lux: float) -> float:
    return math.log(max(lux, 0.05))


def correction(setpoint: Setpoint, factors: dict[str, float]) -> tuple[float, bool]:
    """What to multiply the sensor's figure by, and whether coloured light is left uncorrected."""
    colors = {lamp.color for lamp in setpoint.lit}
    if len(colors) == 1 and (name := str(next(iter(colors)))) in factors:
        return factors[name], False
    return 1.0, not all(map(is_white, colors))


def out_of_reach(setpoint: Setpoint, low: float, high: float, factors: dict[str, float]) -> str:
    factor, _ = correction(setpoint, factors)
    low, high = low * factor, high * factor
    where = "between two steps of the dimmer" if low < (setpoint.lux or 0) < high else "out of reach"
    return f"{setpoint.lux:g} lx is {where}: in {setpoint.lamps[0].color} the lamp gives {low:.3g} to {high:.3g} lx"


def unrounded(readings: NDArray[np.float64], count_lux: float) -> NDArray[np.float64]:
    """Colours × levels. One dimmer curve serves every colour, which tells where in its count each reading lay."""
    rises = readings - readings.mean(axis=1, keepdims=True)
    left, sizes, right = np.linalg.svd(rises, full_matrices=False)
    fitted = readings - rises + sizes[0] * np.outer(left[:, 0], right[0])
    return np.asarray(np.clip(fitted, np.maximum(readings - count_lux / 2, 0), readings + count_lux / 2))
