"""Values as functions of time, so that a late reader still sees what was true at the moment it asks about.

One writer at a time may change a timeline while any number read it.
"""

import math
from bisect import bisect_right
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]

KEPT_CHANGES = 2000


class Steps[T]:
    """A value that jumps."""

    def __init__(self, first: T) -> None:
        self._changes = [(-math.inf, first)]

    def at(self, time: float) -> T:
        changes = self._changes
        return changes[max(bisect_right(changes, time, key=itemgetter(0)) - 1, 0)][1]

    def set(self, time: float, value: T) -> None:
        """From `time` on. Whatever was planned for later is dropped."""
        earlier = self._changes[: bisect_right(self._changes, time, key=itemgetter(0))]
        self._changes = [*earlier[-KEPT_CHANGES:], (time, value)]


class Ramps[Amount: (float, Vector)]:
    """A value that moves in straight lines."""

    def __init__(self, first: Amount) -> None:
        self._ramps: Steps[tuple[float, float, Amount, Amount]] = Steps((-math.inf, -math.inf, first, first))

    def at(self, time: float) -> Amount:
        start, end, source, target = self._ramps.at(time)
        if time >= end or time < start:
            return target
        return source + (target - source) * ((time - start) / (end - start))

    def moving(self, time: float) -> bool:
        return time < self._ramps.at(time)[1]

    def move(self, start: float, seconds: float, target: Amount) -> None:
        """Set off from wherever the value is at `start`."""
        source = self.at(start)
        end = start if np.array_equal(source, target) else start + seconds
        self._ramps.set(start, (start, end, source, target))
