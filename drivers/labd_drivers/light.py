"""The interface of a light. Drivers register in the entry point group `labd.lights`."""

from dataclasses import dataclass
from typing import Protocol

from pydantic import Field

from labd_drivers.colors import Color
from labd_drivers.device import Device, DeviceSettings


@dataclass(frozen=True)
class LightState:
    """`level` is a percentage of the dimmer's travel, and 0 is off. None leaves that part as it is."""

    level: float | None = None
    color: Color | None = None


def dimmer_step(level: float, steps: int) -> int:
    """Rounds a level to one of a dimmer's `steps`, and never from on to off."""
    if not 0 <= level <= 100:
        raise ValueError(f"level {level:g} is out of range; use 0 to 100")
    return max(1, round(level * steps / 100)) if level else 0


class LightSettings(DeviceSettings):
    latency_s: float = Field(0.4, ge=0, le=60, description="The longest that a command takes to reach the bulb.")
    fade_s: float = Field(0.5, ge=0, le=60, description="How long a change fades.")
    switch_on_s: float = Field(1.0, ge=0, le=60, description="How much longer a change from off takes.")


class Light(Device, Protocol):
    settings: LightSettings
    steps: int
    """The dimmer's resolution: `level` is rounded to a multiple of 100 / steps, and never from on to off."""

    def check(self, color: Color) -> None:
        """Raise `ValueError`, with the reason, for a colour that this light cannot give. Does no I/O."""

    async def set(self, state: LightState) -> None:
        """Return once the hub has accepted `state`. The bulb may not have changed yet.

        A state with one part is one command, always sent. With both parts, the driver sets the level,
        waits out its fade and then sets the colour. A level outside 0 to 100, or a colour that `check`
        refuses, raises `ValueError` before anything is sent.
        """

    async def reachable(self) -> bool:
        """Whether the hub believes that the bulb answers. It often finds out only after a failed command."""
