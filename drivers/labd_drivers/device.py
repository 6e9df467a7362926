"""What every driver has in common.

All times are `time.monotonic()` seconds. Every call has a deadline, and fails with a `DeviceError`.
After a failure the caller closes the device and opens it again; drivers do not reconnect by themselves.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Protocol

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class DeviceError(Exception):
    """A device failed, and may come back. The message names it, and says what to do."""


class SetupError(DeviceError):
    """A device cannot work as it is set up, so trying again is no use: a person must change something."""


@dataclass(frozen=True)
class DeviceInfo:
    """What a device says of itself; it goes into each run's provenance, so it holds no secret."""

    model: str
    firmware: str | None = None
    simulated: bool = False
    details: dict[str, str | int | float] = field(default_factory=dict)


class DeviceSettings(BaseModel):
    """One device's table in the settings file. A driver class names its subclass as `Settings`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _beside_settings(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


SettingsPath = Annotated[Path, AfterValidator(_beside_settings)]
"""A path that, if relative, starts from the settings file's folder (`folder` in the validation context)."""


class Device(Protocol):
    """Built as `Driver(name, settings)`, which does no I/O."""

    name: str

    async def open(self) -> DeviceInfo:
        """Connect, and return once the device has shown that it works. May be called again after `close`."""

    async def close(self) -> None:
        """Let go of the device. Never raises, and is harmless if it is not open."""
