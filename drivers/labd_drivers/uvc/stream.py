"""Turns a video device's buffers into frames that say when they were exposed."""

import errno
import math
import re
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from importlib.metadata import entry_points

from labd_drivers.camera import Frame
from labd_drivers.device import DeviceError, DeviceInfo, SetupError
from labd_drivers.uvc.seam import Buffer, Control, Mode, VideoDevice
from labd_drivers.uvc.settings import UvcSettings
from labd_drivers.uvc.v4l2 import V4l2Device

_ADVICE = {
    errno.ENOSPC: "the USB bus has no bandwidth left: move a camera to another controller, or lower its size or fps",
    errno.EBUSY: "close the other program that uses it",
    errno.EACCES: "add yourself to the group video",
    errno.ENOTTY: "check format, and that device is the camera's first node (-video-index0)",
}


def explained(label: str, device: str, error: OSError) -> DeviceError:
    advice = _ADVICE.get(error.errno or 0, "check that it is plugged in")
    kind = SetupError if error.errno in (errno.ENOSPC, errno.ENOTTY) else DeviceError
    return kind(f"{label}: cannot use {device} ({error.strerror or str(error) or 'no answer'}); {advice}")


def looks_whole(data: bytes, mode: Mode) -> bool:
    if mode.format == "bgr":
        return len(data) == 3 * mode.width * mode.height
    return data.startswith(b"\xff\xd8") and data.rstrip(b"\0").endswith(b"\xff\xd9")


class Stream:
    """One spell of streaming. `device`, `info` and `offered` are set by the time of the first frame."""

    device: VideoDevice
    info: DeviceInfo
    offered: dict[int, Control]

    def __init__(self, label: str, settings: UvcSettings) -> None:
        self._label = label
        self._address = settings.device
        self._mode = Mode(settings.width, settings.height, settings.fps, settings.format)
        self.exposure = (math.inf, 0.0)
        """From when frames have which exposure, in seconds. Earlier ones may have taken a whole frame period."""

    def frames(self, stop: threading.Event) -> Iterator[Frame]:
        try:
            with closing(self._open()) as self.device:
                self.info, self.offered = self.device.info(), self.device.controls()
                previous = time.monotonic() - 1
                self._start()
                while not stop.is_set():
                    try:
                        buffer = self.device.grab()
                    except TimeoutError:  # The feed judges how long a silence may last.
                        continue
                    if previous < buffer.stamp < time.monotonic() + 1 / self._mode.fps:
                        previous = buffer.stamp
                        yield self._frame(buffer)
                    elif not buffer.damaged:
                        raise DeviceError(f"{self._label}: its frames' times repeat or are wrong; plug it in again")
        except OSError as error:
            raise explained(self._label, self._address, error) from error

    def _open(self) -> VideoDevice:
        scheme = re.fullmatch(r"(\w+):(.*)", self._address)
        if scheme is None:
            return V4l2Device(self._address)
        schemes = entry_points(group="labd.video_devices")
        if scheme[1] not in schemes.names:
            raise SetupError(f'{self._label}: no package provides "{scheme[1]}:" devices; give a path under /dev')
        device: VideoDevice = schemes[scheme[1]].load()(scheme[2])
        return device

    def _start(self) -> None:
        asked, given = self._mode, self.device.start(self._mode)
        same_picture = (given.width, given.height, given.format) == (asked.width, asked.height, asked.format)
        if not same_picture or not math.isclose(given.fps, asked.fps, rel_tol=0.01):
            raise SetupError(
                f"{self._label} does not offer {asked.width}×{asked.height} {asked.format} at {asked.fps:g} fps; "
                f"its nearest is {given.width}×{given.height} {given.format} at {given.fps:g} fps"
            )

    def _frame(self, buffer: Buffer) -> Frame:
        mode, period_s = self._mode, 1 / self._mode.fps
        since, exposure_s = self.exposure
        # One period more, for the time that the camera takes to read the image out and compress it.
        began = buffer.stamp - (exposure_s if buffer.stamp >= since else period_s) - period_s
        damaged = buffer.damaged or not looks_whole(buffer.data, mode)
        return Frame(began, buffer.stamp, buffer.data, mode.format, mode.width, mode.height, damaged)
