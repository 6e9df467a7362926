"""What every lux sensor does: add up the light for a while, with a little noise."""

import random
from collections.abc import Callable

import numpy as np

from labd.sim.photometry import bands, lux_and_xy
from labd.sim.room import Room
from labd_drivers.colors import PRESETS, Chromaticity

RELATIVE_NOISE, NOISE_COUNTS = 0.002, 0.15
_CHEAP = np.array([0.6, 1.0, 2.5])
CHEAP_RESPONSE = _CHEAP / (_CHEAP @ bands(PRESETS["warm-white"].xy))
"""Right in warm white, too low in red and too high in blue."""


class Photocell:
    def __init__(self, room: Room, spectral_error: bool, seed: int, stuck: Callable[[], object]) -> None:
        self._room, self._stuck, self._last = room, stuck, 0
        self._response = CHEAP_RESPONSE if spectral_error else np.ones(3)
        self._random = random.Random(f"{seed} photocell")

    def counts(self, start: float, end: float, count_lux: float) -> int:
        lux = float(self._room.during(start, end).total @ self._response)
        counts = lux * self._random.gauss(1, RELATIVE_NOISE) / count_lux + self._random.gauss(0, NOISE_COUNTS)
        if not self._stuck():
            self._last = max(round(counts), 0)
        return self._last

    def xy(self, start: float, end: float) -> Chromaticity:
        return lux_and_xy(self._room.during(start, end).total)[1]
