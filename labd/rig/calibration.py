"""A stored calibration: how each colour looks, and how much light it gives, at any level."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from labd.core.colors import parse_color
from labd.core.factors import Values
from labd.core.setpoints import Setpoint
from labd.rig.commands import exact_level
from labd.rig.looks import Look
from labd_drivers.colors import Color

LEVELS = (0.4, 15.0, 30.0, 45.0, 60.0, 73.0, 87.0, 100.0)
"""About a stop apart; the first is the dimmer's lowest step."""


@dataclass(frozen=True)
class Curve:
    levels: list[float]
    looks: list[Look]

    @cached_property
    def _splines(self) -> dict[str, Any]:
        from scipy.interpolate import PchipInterpolator  # Slow to import, and a daemon should start at once.

        columns: dict[str, Any] = {name: [look.cells[name] for look in self.looks] for name in self.looks[0].cells}
        if self.looks[0].lux is not None:
            columns[""] = [look.lux for look in self.looks]
        # Light is close to exponential in level, so its logarithm interpolates well.
        return {name: PchipInterpolator(self.levels, np.log1p(values)) for name, values in columns.items()}

    def look(self, level: float) -> Look:
        values = {name: np.expm1(spline(max(level, self.levels[0]))) for name, spline in self._splines.items()}
        lux = values.pop("", None)
        return Look({name: cells.astype(np.float32) for name, cells in values.items()}, lux and float(lux))

    def lux_range(self) -> tuple[float, float]:
        return self.looks[0].lux or 0.0, self.looks[-1].lux or 0.0

    def level_for(self, lux: float, steps: int) -> float:
        levels = np.arange(1, steps + 1) * 100 / steps
        exact = [exact_level(level, steps) for level in levels.tolist()]
        return float(levels[np.abs(np.expm1(self._splines[""](exact)) - lux).argmin()])


@dataclass(frozen=True)
class Calibration:
    version: int
    light: str
    reference: Values
    """The reference setpoint, with the exposures at which every look was taken."""
    reference_look: Look
    room: Look
    natural_exposures_us: dict[str, int]
    curves: dict[str, Curve]

    @classmethod
    def from_json(cls, version: int, data: dict[str, Any]) -> Calibration:
        curves = {
            color: Curve([level for level, _ in points], [Look.from_json(look) for _, look in points])
            for color, points in data["curves"].items()
        }
        looks = Look.from_json(data["reference_look"]), Look.from_json(data["room"])
        return cls(version, data["light"], data["reference"], *looks, data["natural_exposures_us"], curves)

    def curve(self, setpoint: Setpoint) -> Curve | None:
        """Only where the calibrated lamp alone is lit, in a calibrated colour."""
        lit = setpoint.lit
        return self.curves.get(str(lit[0].color)) if [lamp.name for lamp in lit] == [self.light] else None

    def nearest_curve(self, color: Color) -> Curve:
        return self.curves[min(self.curves, key=lambda known: math.dist(parse_color(known).xy, color.xy))]

    def covers(self, setpoint: Setpoint) -> bool:
        """Whether it can say how this setpoint looks."""
        same_exposures = all(self.reference.get(f"{name}.exposure_us") == us for name, us in setpoint.exposures_us)
        return same_exposures and self.curve(setpoint) is not None and (not setpoint.lux or self.room.lux is not None)

    def summary(self) -> dict[str, Any]:
        lux = {
            color: {
                f"{level:g}": look.lux and round(look.lux, 2) for level, look in zip(c.levels, c.looks, strict=True)
            }
            for color, c in self.curves.items()
        }
        room_lux, exposures = self.room.lux and round(self.room.lux, 2), self.natural_exposures_us
        return {"room_lux": room_lux, "natural_exposures_us": exposures, "lux": lux}
