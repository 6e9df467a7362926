"""The little that the UVC driver needs of a video device. V4L2 fills it, and so does the virtual bench.

A `device` setting of the form `SCHEME:ADDRESS` is opened by the entry point SCHEME in the group
`labd.video_devices`, as `Class(ADDRESS)`. Calls block, and fail with `OSError` as the kernel's do.
`grab` runs in one thread while another reads and writes controls.
"""

from dataclasses import dataclass
from typing import Literal, Protocol

from labd_drivers.device import DeviceInfo


@dataclass(frozen=True)
class Mode:
    width: int
    height: int
    fps: float
    format: Literal["jpeg", "bgr"]


@dataclass(frozen=True)
class Buffer:
    """`stamp` is the monotonic time at which the frame began to arrive, which is after its exposure."""

    data: bytes
    stamp: float
    damaged: bool = False


@dataclass(frozen=True)
class Control:
    name: str
    minimum: int
    maximum: int
    step: int
    default: int


class VideoDevice(Protocol):
    def info(self) -> DeviceInfo: ...

    def start(self, mode: Mode) -> Mode:
        """Start streaming, and return the mode that the device chose, which may be another."""

    def grab(self) -> Buffer:
        """The oldest queued buffer. Raises `TimeoutError` if none comes within a few seconds."""

    def controls(self) -> dict[int, Control]:
        """The controls that the device has, by V4L2 id."""

    def get(self, control: int) -> int: ...

    def set(self, control: int, value: int) -> None: ...

    def close(self) -> None: ...
