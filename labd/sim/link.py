"""The client's side of a virtual camera: it fills the seam that V4L2 fills for a real one."""

from contextlib import ExitStack, closing
from dataclasses import astuple
from pathlib import Path

from labd.sim.wire import Line
from labd_drivers.device import DeviceInfo
from labd_drivers.uvc.seam import Buffer, Control, Mode


class SimVideoDevice:
    def __init__(self, address: str) -> None:
        with ExitStack() as stack:
            # Two lines, so that a control need not wait for a frame.
            self._frames = stack.enter_context(closing(Line(Path(address))))
            self._controls = stack.enter_context(closing(Line(Path(address))))
            self._info = DeviceInfo(**self._controls.call("info"))
            self._lines = stack.pop_all()

    def info(self) -> DeviceInfo:
        return self._info

    def start(self, mode: Mode) -> Mode:
        return Mode(*self._frames.call("start", *astuple(mode)))

    def grab(self) -> Buffer:
        answer = self._frames.call("grab")
        return Buffer(answer.data, *answer.value)

    def controls(self) -> dict[int, Control]:
        return {number: Control(*fields) for number, *fields in self._controls.call("controls")}

    def get(self, control: int) -> int:
        return int(self._controls.call("get", control))

    def set(self, control: int, value: int) -> None:
        self._controls.call("set", control, value)

    def close(self) -> None:
        self._lines.close()
