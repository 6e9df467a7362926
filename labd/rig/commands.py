"""Which commands take the lamps from where they are believed to be to a setpoint."""

import math
from dataclasses import dataclass

from labd.core.setpoints import Lamp
from labd_drivers.hub import ZIGBEE_STEPS
from labd_drivers.light import LightState, dimmer_step


@dataclass(frozen=True)
class Command:
    light: str
    state: LightState
    from_off: bool = False
    changes: bool = True
    """False if the lamp's state is not known, so that it may be there already."""

    def is_large(self, before: Lamp) -> bool:
        """So large that a camera which sees the lamp cannot miss it."""
        if self.state.color:
            return math.dist(self.state.color.xy, before.color.xy) > 0.01
        return abs((self.state.level or 0) - before.level) > 3

    def __str__(self) -> str:
        what = f"colour {self.state.color}" if self.state.level is None else f"level {self.state.level:.3g} %"
        return f'{what} for "{self.light}"'


def is_coarse(steps: int) -> bool:
    """Whether a hub offers fewer steps than the bulb has."""
    return steps < ZIGBEE_STEPS


def exact_level(level: float, steps: int) -> float:
    """As the hub rounds it, and then the bulb."""
    rounded = 100 * dimmer_step(level, steps) / steps
    return exact_level(rounded, ZIGBEE_STEPS) if is_coarse(steps) else rounded


def check_level(level: float, steps: int) -> None:
    """A level must give the same light through every hub."""
    if is_coarse(steps) and exact_level(level, steps) != exact_level(level, ZIGBEE_STEPS):
        around = sorted({100 * max(1, bound(level * steps / 100)) / steps for bound in (math.floor, math.ceil)})
        raise ValueError(
            f"level {level:g} is not one of its dimmer's {steps} steps; "
            f"use {' or '.join(f'{each:.4g}' for each in around)}"
        )


def commands(believed: Lamp | None, wanted: Lamp, steps: int, clearest_level: float) -> list[Command]:
    """One part at a time, since the bulb drops or cuts short commands that overlap."""
    off = believed is None or believed.level == 0
    level = []
    if believed is None or dimmer_step(believed.level, steps) != dimmer_step(wanted.level, steps):
        level = [Command(wanted.name, LightState(level=wanted.level), off and wanted.level > 0, believed is not None)]
    # A bulb that is off loses a colour, and may come back with another.
    if wanted.level == 0 or (believed and not off and believed.color == wanted.color):
        return level
    color = [Command(wanted.name, LightState(color=wanted.color), changes=not off)]
    # The colour changes at whichever level the cameras see better.
    if believed and not off and abs(believed.level - clearest_level) < abs(wanted.level - clearest_level):
        return color + level
    return level + color
