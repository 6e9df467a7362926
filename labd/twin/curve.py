"""The camera's curve: from linear light to pixel values, and back."""

from functools import cached_property

import numpy as np
from pydantic import Field, model_validator

from labd.twin.numbers import FINE, Codes, Floats, Stored

KNOTS = np.array([0, 5, 10, 16, 24, 32, *range(48, 241, 16), 248, 255], float)
OVERSHOOT = 24
"""The curve runs on by this many steps at each end, so that noise can be added before clipping."""
STEPS = 8192
LOWEST_CEILING = 200
_CODES = np.arange(-OVERSHOOT * FINE, (255 + OVERSHOOT) * FINE + 1) / FINE


def from_srgb(encoded: Floats) -> Floats:
    return np.where(encoded < 0.04045, encoded / 12.92, ((np.abs(encoded) + 0.055) / 1.055) ** 2.4)


def ceilings_of(sample: Codes) -> list[float]:
    """Each channel's highest value, where that is short of 255: video stops at 235.

    `sample` is channels × shots × pixels. A ceiling shows as places that rise to the top, and stay there in a shot
    that is otherwise brighter.
    """
    codes = sample / FINE
    tops = np.quantile(codes, 0.998, axis=(1, 2))
    at_top, means = codes > tops[:, None, None] - 2, codes.mean(2, keepdims=True)
    apart = np.where(at_top, means, 0).max(1) - np.where(at_top, means, 255).min(1)
    held = ((apart > 8) & ~at_top.all(1)).mean(1)
    if held.max() < 0.01 or tops.min() < LOWEST_CEILING:
        return [255.0] * 3
    return [float(top) if top < 250 else 255.0 for top in np.where(held >= 0.01, tops, tops.max())]


class Curve(Stored):
    """One channel's."""

    srgb: list[float]
    """What an sRGB camera would have read, from 0 to about 1, where this one reads each of `KNOTS`."""
    ceiling: float = Field(255, ge=LOWEST_CEILING, le=255)
    """What it reads when it is full."""

    @model_validator(mode="after")
    def _rises(self) -> Curve:
        if len(self.srgb) != len(KNOTS) or np.diff(self.srgb).min() < 1e-6 or np.abs(self.srgb).max() > 1e3:
            raise ValueError("a camera's curve must rise")
        return self

    @cached_property
    def _light(self) -> Floats:
        ends = (np.diff(self.srgb) / np.diff(KNOTS))[[0, -1]] * OVERSHOOT
        return from_srgb(
            np.interp(
                _CODES, [_CODES[0], *KNOTS, _CODES[-1]], [self.srgb[0] - ends[0], *self.srgb, self.srgb[-1] + ends[1]]
            )
        )

    @cached_property
    def light(self) -> Floats:
        """By pixel value, in sixteenths."""
        return self._light[OVERSHOOT * FINE :].astype(np.float32)

    @cached_property
    def slope(self) -> Floats:
        """Steps per unit of light, by pixel value in sixteenths."""
        return (1 / FINE / np.gradient(self._light)[OVERSHOOT * FINE :]).astype(np.float32)

    @property
    def darkest(self) -> float:
        return float(self._light[0])

    @property
    def span(self) -> float:
        return float(self._light[-1] - self._light[0])

    @cached_property
    def _table(self) -> Floats:
        """Pixel values, evenly spaced in the square root of the light above `darkest`."""
        light = self.darkest + self.span * np.linspace(0, 1, STEPS + 1) ** 2
        return np.interp(light, self._light, _CODES).astype(np.float32)

    @property
    def table(self) -> Floats:
        """As the camera shows them. Clipping at 255 is left until the noise has been added."""
        return self._table if self.ceiling == 255 else self._table.clip(max=self.ceiling)

    def codes(self, light: Floats) -> Floats:
        """Not yet clipped."""
        share = ((light - self.darkest) * (STEPS**2 / self.span)).clip(0, STEPS**2)
        return np.asarray(self._table.take((np.sqrt(share) + 0.5).astype(np.intp)))
