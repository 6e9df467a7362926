"""The interface of a camera. Drivers register in the entry point group `labd.cameras`."""

from dataclasses import dataclass
from typing import Literal, Protocol

from pydantic import Field

from labd_drivers.device import Device, DeviceSettings


@dataclass(frozen=True)
class Frame:
    """One image, exposed wholly between `began` and `at`.

    `data` is the camera's own JPEG, or for `bgr` the raw rows of 8-bit pixels. A frame that the device flagged, or
    that is visibly cut off, is still delivered, as `damaged`, so that a bad link does not pass for a slow one.
    """

    began: float
    at: float
    data: bytes
    format: Literal["jpeg", "bgr"]
    width: int
    height: int
    damaged: bool = False


class CameraSettings(DeviceSettings):
    width: int = Field(1280, ge=16, le=8192)
    height: int = Field(720, ge=16, le=8192)
    fps: float = Field(30, gt=0, le=1000)
    exposure_us: int = Field(15600, gt=0)


class Camera(Device, Protocol):
    """`open` starts the stream and locks the controls, at the settings' exposure."""

    settings: CameraSettings

    def exposures_us(self) -> list[int]:
        """Usable exposures about one stop apart, shortest first, for a search. Does no I/O."""

    def check(self, exposure_us: int) -> None:
        """Raise `ValueError`, naming the nearest usable values, for an exposure that is not usable. Does no I/O."""

    async def lock(self, exposure_us: int) -> float:
        """Turn every automatic mode off and write every control.

        Returns the time from which frames show it: trust those with `began` at or after that time.
        """

    async def controls(self) -> dict[str, int]:
        """The locked controls by name, as the device reports them now."""

    async def read(self, after: float) -> Frame:
        """The oldest of the recent frames with `at > after`, waiting if there is none. Silence is a `DeviceError`."""
