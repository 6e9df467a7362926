"""From the light and the controls to how far each colour of pixel is filled, with the automatic modes at work."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from labd.sim import models
from labd.sim.firmware import Values
from labd.sim.models import Model
from labd.sim.photometry import bands
from labd.sim.room import Lighting, Room
from labd.sim.timeline import Vector
from labd_drivers.colors import Kelvin

WHITE = bands((1 / 3, 1 / 3))
ADAPTS_S = 0.4
AUTO_FILL = 0.85
TOP_AUTO_GAIN = 8
UNUSABLE_GAIN = 4
GAIN_PER_DOUBLING = 33


@dataclass(frozen=True)
class Exposure:
    """`left` and `right` are the blue, green and red signal from a white surface, with 1 for a full pixel."""

    seconds: float
    lighting: Lighting
    left: Vector
    right: Vector


@cache
def _planckian(kelvin: int) -> Vector:
    return bands(Kelvin(kelvin).xy)


class Meter:
    def __init__(self, model: Model, room: Room, speed: float) -> None:
        self._model, self._room, self._speed = model, room, speed
        self._response = model.crosstalk / WHITE
        self._at = math.inf
        self._gained_s = model.exposure_us / 1e6
        self._balance = self._neutralising(_planckian(model.controls[models.WHITE_KELVIN].default))

    def expose(self, values: Values, end: float, period_s: float) -> Exposure:
        """The exposure that ends at `end`. The automatic modes learn from it for the next."""
        automatic = values[models.AUTO_EXPOSURE] == models.AUTOMATIC
        if automatic:
            seconds = min(self._gained_s, period_s)
        else:
            seconds, gain = self._manual(values, period_s)
            self._gained_s = seconds * gain
        if not values[models.AUTO_WHITE]:
            self._balance = self._neutralising(_planckian(values[models.WHITE_KELVIN]))
        lighting = self._room.during(end - seconds, end)
        response = self._response * (self._balance * self._gained_s * self._model.sensitivity)[:, None]
        exposure = Exposure(seconds, lighting, response @ lighting.left, response @ lighting.right)

        pull = 1 - math.exp(-max(end - self._at, 0) * self._speed / ADAPTS_S)
        self._at = end
        if automatic:
            fill = float((exposure.left + exposure.right).mean())
            self._gained_s = min(self._gained_s * (AUTO_FILL / fill) ** pull, period_s * TOP_AUTO_GAIN)
        if values[models.AUTO_WHITE]:
            self._balance = self._balance * (self._neutralising(lighting.total) / self._balance) ** pull
        return exposure

    def _manual(self, values: Values, period_s: float) -> tuple[float, float]:
        usable = self._model.usable_exposures
        if usable and values[models.EXPOSURE] not in usable:
            return period_s, UNUSABLE_GAIN
        return min(values[models.EXPOSURE] / 1e4, period_s), 2 ** (values.get(models.GAIN, 0) / GAIN_PER_DOUBLING)

    def _neutralising(self, light: Vector) -> Vector:
        """The gains that make this light look white, as far as they reach."""
        signal = self._response @ light
        gains: Vector = np.clip(signal[1] / signal, 1 / 3, 3)
        return gains
