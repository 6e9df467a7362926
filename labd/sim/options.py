"""What can be chosen about a bench."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

SensorKind = Literal["bh1750", "tsl2591", "veml7700", "modbus", "cl200a", "none"]
HubKind = Literal["tradfri", "dirigera", "zigbee2mqtt"]


class BenchError(Exception):
    """The bench cannot do what was asked. The message says why."""


@dataclass(frozen=True)
class Options:
    photo: Path | None = None
    speed: float = 1.0
    faults: float = 0.0
    seed: int = 0
    small: bool = False
    sensor: SensorKind = "bh1750"
    sensor_period_s: float = 0.2
    spectral_error: bool = False
    lamps: int = 1
    hub: HubKind = "tradfri"

    def __post_init__(self) -> None:
        for option, value, lowest, highest in (
            ("--speed", self.speed, 0.1, 100),
            ("--faults", self.faults, 0, 1),
            ("--sensor-period", self.sensor_period_s, 0.05, 60),
            ("--lamps", self.lamps, 1, 2),
        ):
            if not lowest <= value <= highest:
                raise BenchError(f"{option} is {value}; choose a value from {lowest} to {highest}")
