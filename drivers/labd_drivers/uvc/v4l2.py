"""A Linux video device, driven by ioctls: OpenCV's capture hides the flag that marks a damaged frame."""

import errno
import fcntl
import mmap
import os
import select
from ctypes import Structure, c_int
from pathlib import Path
from typing import Literal

from labd_drivers.device import DeviceInfo
from labd_drivers.uvc import kernel
from labd_drivers.uvc.seam import Buffer, Control, Mode

_FOURCCS: dict[Literal["jpeg", "bgr"], int] = {
    "jpeg": int.from_bytes(b"MJPG", "little"),
    "bgr": int.from_bytes(b"YUYV", "little"),
}
_BUFFERS = 4
_GRAB_MS = 1000


class V4l2Device:
    """Fills the `VideoDevice` seam."""

    def __init__(self, path: str) -> None:
        self._node = Path(path).resolve()
        self._fd = os.open(self._node, os.O_RDWR | os.O_NONBLOCK)
        self._maps: list[mmap.mmap] = []
        try:
            self._about = self._ioctl(kernel.QUERYCAP, kernel.Capability())
            if not self._about.device_caps & kernel.CAP_VIDEO_CAPTURE:
                raise OSError(errno.ENOTTY, "not a capture node")
        except OSError:
            self.close()
            raise

    def info(self) -> DeviceInfo:
        details: dict[str, str | int | float] = {
            "driver": self._about.driver.decode(errors="replace"),
            "bus": self._about.bus_info.decode(errors="replace"),
        }
        # The card's name is cut off at 31 bytes, so USB's own is better.
        model, firmware = self._about.card.decode(errors="replace"), None
        usb = Path("/sys/class/video4linux", self._node.name, "device").resolve().parent
        about = {path.name: path for path in usb.glob("*")}
        if "idVendor" in about:
            vendor, product, firmware, model = (
                about[name].read_text(errors="replace").strip() if name in about else model
                for name in ("idVendor", "idProduct", "bcdDevice", "product")
            )
            details["usb_id"] = f"{vendor}:{product}"
        return DeviceInfo(model, firmware, simulated=details["driver"] == "vivid", details=details)

    def start(self, mode: Mode) -> Mode:
        capture = kernel.BUF_TYPE_VIDEO_CAPTURE
        wanted = kernel.Format(type=capture)
        self._pix = pix = wanted.fmt.pix
        pix.width, pix.height, pix.pixelformat = mode.width, mode.height, _FOURCCS[mode.format]
        pix.field = kernel.FIELD_NONE
        self._ioctl(kernel.S_FMT, wanted)
        formats = {fourcc: name for name, fourcc in _FOURCCS.items()}
        if pix.pixelformat not in formats:
            raise OSError(errno.ENOTTY, f"it does not offer {_FOURCCS[mode.format].to_bytes(4, 'little').decode()}")
        interval = kernel.StreamParm(type=capture, numerator=1000, denominator=round(mode.fps * 1000))
        self._ioctl(kernel.S_PARM, interval)
        buffers = self._ioctl(kernel.REQBUFS, kernel.RequestBuffers(_BUFFERS, capture, kernel.MEMORY_MMAP))
        for index in range(buffers.count):
            buffer = self._ioctl(kernel.QUERYBUF, kernel.Buffer(index, capture, memory=kernel.MEMORY_MMAP))
            self._maps.append(mmap.mmap(self._fd, buffer.length, offset=buffer.m.offset))
            self._ioctl(kernel.QBUF, buffer)
        self._ioctl(kernel.STREAMON, c_int(capture))
        return Mode(pix.width, pix.height, interval.denominator / interval.numerator, formats[pix.pixelformat])

    def grab(self) -> Buffer:
        ready = select.poll()
        ready.register(self._fd, select.POLLIN)
        if not ready.poll(_GRAB_MS):
            raise TimeoutError(errno.ETIMEDOUT, "no frame")
        buffer = self._ioctl(kernel.DQBUF, kernel.Buffer(type=kernel.BUF_TYPE_VIDEO_CAPTURE, memory=kernel.MEMORY_MMAP))
        data, flags = self._maps[buffer.index][: buffer.bytesused], buffer.flags
        stamp = buffer.tv_sec + buffer.tv_usec / 1e6
        self._ioctl(kernel.QBUF, buffer)
        if not flags & kernel.BUF_FLAG_TIMESTAMP_MONOTONIC:
            raise OSError(errno.ENOTTY, "its driver does not say when a frame was taken")
        damaged = bool(flags & kernel.BUF_FLAG_ERROR)
        if self._pix.pixelformat == _FOURCCS["jpeg"]:
            return Buffer(data, stamp, damaged)
        size = self._pix.height * self._pix.bytesperline
        pixels = yuyv_to_bgr(data[:size].ljust(size, b"\0"), self._pix.width, self._pix.height)
        return Buffer(pixels, stamp, damaged or len(data) < size)

    def controls(self) -> dict[int, Control]:
        found: dict[int, Control] = {}
        query = kernel.QueryControl()
        while True:
            try:
                query = self._ioctl(kernel.QUERYCTRL, kernel.QueryControl(query.id | kernel.CTRL_FLAG_NEXT_CTRL))
            except OSError as error:
                if error.errno == errno.EINVAL:  # The end of the list.
                    return found
                raise
            writable = not query.flags & (kernel.CTRL_FLAG_DISABLED | kernel.CTRL_FLAG_READ_ONLY)
            if writable and query.type in kernel.CTRL_TYPES_WITH_A_VALUE:
                name = query.name.decode(errors="replace")
                found[query.id] = Control(name, query.minimum, query.maximum, query.step, query.default_value)

    def get(self, control: int) -> int:
        return int(self._ioctl(kernel.G_CTRL, kernel.Control(control)).value)

    def set(self, control: int, value: int) -> None:
        self._ioctl(kernel.S_CTRL, kernel.Control(control, value))

    def close(self) -> None:
        """The kernel stops the stream once the mappings and the descriptor are gone."""
        fd, self._fd = self._fd, -1
        while self._maps:
            self._maps.pop().close()
        if fd >= 0:
            os.close(fd)

    def _ioctl[Argument: Structure | c_int](self, request: int, argument: Argument) -> Argument:
        if (fd := self._fd) < 0:
            raise OSError(errno.EBADF, "the device is closed")
        fcntl.ioctl(fd, request, argument)
        return argument


def yuyv_to_bgr(data: bytes, width: int, height: int) -> bytes:
    # Imported here, so that listing cameras and reading JPEG need not load OpenCV.
    import cv2
    import numpy as np

    rows = np.frombuffer(data, np.uint8).reshape(height, -1)[:, : 2 * width]
    return cv2.cvtColor(rows.reshape(height, width, 2), cv2.COLOR_YUV2BGR_YUY2).tobytes()
