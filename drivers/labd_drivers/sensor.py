"""The interface of a lux sensor. Drivers register in the entry point group `labd.sensors`."""

import math
from dataclasses import dataclass
from typing import Protocol

from labd_drivers.device import Device


@dataclass(frozen=True)
class Reading:
    """One measurement, made wholly between `began` and `at`. `lux` is None exactly when `fault` says why."""

    began: float
    at: float
    lux: float | None
    raw: str
    fault: str | None = None

    def __post_init__(self) -> None:
        """Meters send -1 or NaN for an error, and a driver may pass that on."""
        if not self.fault and (self.lux is None or not 0 <= self.lux < math.inf):
            object.__setattr__(self, "fault", f"{self.lux} is no illuminance")
        if self.fault:
            object.__setattr__(self, "lux", None)


class LuxSensor(Device, Protocol):
    count_lux: float
    """The smallest step between two readings."""
    period_s: float
    """The usual time from one reading to the next."""

    async def read(self, after: float) -> Reading:
        """The oldest of the recent readings with `at > after`, waiting if there is none. Silence is a `DeviceError`."""
