"""A condition, as the devices must be set for it."""

from dataclasses import dataclass, replace

from labd.core.colors import parse_color
from labd.core.factors import Values
from labd_drivers.colors import Color, HueSaturation


@dataclass(frozen=True)
class Lamp:
    name: str
    level: float
    color: Color


@dataclass(frozen=True)
class Setpoint:
    lamps: tuple[Lamp, ...]
    """The rig's first light comes first."""
    exposures_us: tuple[tuple[str, int], ...]
    lux: float | None = None
    """If set, the first lamp's level is whatever gives this."""

    def at_level(self, level: float) -> Setpoint:
        return replace(self, lamps=(replace(self.lamps[0], level=level), *self.lamps[1:]))

    def dark(self) -> Setpoint:
        return Setpoint(tuple(replace(lamp, level=0) for lamp in self.lamps), self.exposures_us)

    @property
    def cameras(self) -> list[str]:
        return [name for name, _ in self.exposures_us]

    @property
    def lit(self) -> list[Lamp]:
        return [lamp for index, lamp in enumerate(self.lamps) if lamp.level or (self.lux and index == 0)]


def prefixes(lights: list[str]) -> dict[str, str]:
    """What each light's factors start with: the first light's are plain `level` and `color`."""
    return {name: f"{name}." if index else "" for index, name in enumerate(lights)}


def color_of(values: Values, prefix: str = "") -> Color:
    if f"{prefix}hue" in values:
        return HueSaturation(float(values[f"{prefix}hue"]), float(values[f"{prefix}saturation"]))
    return parse_color(values[f"{prefix}color"])


def setpoint_of(values: Values, lights: list[str]) -> Setpoint:
    lamps = tuple(
        Lamp(name, float(values.get(f"{prefix}level", 0)), color_of(values, prefix))
        for name, prefix in prefixes(lights).items()
    )
    exposures = sorted((name.split(".")[0], int(us)) for name, us in values.items() if name.endswith(".exposure_us"))
    return Setpoint(lamps, tuple(exposures), float(values["lux"]) if lights and "lux" in values else None)
