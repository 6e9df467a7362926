"""All the light that falls on the scene."""

from dataclasses import dataclass

import numpy as np

from labd.sim.bulb import Bulb
from labd.sim.photometry import ROOM_LIGHT
from labd.sim.timeline import Ramps, Steps, Vector

FIRST_LEVELS = {"lamp": 160, "fill": 0}
SAMPLES = 4


@dataclass(frozen=True)
class Lighting:
    """Lux at the sensor, by direction: the main lamp is on the left, and all other light comes from the right."""

    left: Vector
    right: Vector

    @property
    def total(self) -> Vector:
        return self.left + self.right


class Room:
    def __init__(self, lamps: int, speed: float) -> None:
        self.bulbs = {name: Bulb(level, speed) for name, level in list(FIRST_LEVELS.items())[:lamps]}
        self.ceiling: Steps[Vector] = Steps(np.zeros(3))
        self.unshaded: Ramps[float] = Ramps(1.0)

    def during(self, start: float, end: float) -> Lighting:
        """The mean light between two times."""
        lamp, *others = self.bulbs.values()
        left, right = np.zeros(3), np.zeros(3)
        for sample in range(SAMPLES):
            time = start + (end - start) * (sample + 0.5) / SAMPLES
            weight = self.unshaded.at(time) / SAMPLES
            left += weight * lamp.light(time)
            right += weight * sum((bulb.light(time) for bulb in others), ROOM_LIGHT + self.ceiling.at(time))
        return Lighting(left, right)
