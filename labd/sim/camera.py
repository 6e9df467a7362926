"""A webcam on a Unix socket, with its faults."""

import errno
import hashlib
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, replace
from functools import partial
from typing import Any, Literal

from labd.sim import mjpeg, models
from labd.sim.firmware import Firmware, Values, is_automatic
from labd.sim.ledger import Ledger
from labd.sim.metering import Meter
from labd.sim.models import Model
from labd.sim.optics import View, framing
from labd.sim.photometry import lux_and_xy
from labd.sim.room import Room
from labd.sim.scene import Point, Scene, wander
from labd.sim.stream import BufferQueue, Stream
from labd.sim.timeline import Steps
from labd.sim.truth import TrueFrame, TruthLog
from labd.sim.wire import Methods, WithBytes
from labd_drivers.uvc.seam import Mode

READOUT_FRAMES = 0.5
CONTROL_LAG_FRAMES = 2
GRAB_TIMEOUT_S = 3
DAMAGED_SHARE = 0.5


def _failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Camera:
    def __init__(
        self, name: str, model: Model, room: Room, scene: Scene, ledger: Ledger, log: TruthLog, speed: float, seed: int
    ) -> None:
        self.name, self.model, self._scene, self._ledger, self._log = name, model, scene, ledger, log
        self._timeout_s = min(max(GRAB_TIMEOUT_S / speed, 1), GRAB_TIMEOUT_S)
        self._random = random.Random(f"{seed} {name}")
        self._meter = Meter(model, room, speed)
        self._nudges: Steps[tuple[int, Point]] = Steps((0, (0, 0)))
        self._plugs = 0
        self._in_use = threading.Lock()
        self._owner: object = None
        self._stream: Stream | None = None
        self._last: tuple[bytes, TrueFrame] | None = None
        self.firmware = Firmware(model)

    @property
    def streaming(self) -> bool:
        return self._stream is not None

    def framing(self) -> tuple[float, Point]:
        """As it stands now, in the size that it streams, or else in its largest."""
        size = (stream.mode.width, stream.mode.height) if (stream := self._stream) else self.model.sizes[0]
        return framing(self.model, self._scene, size, self._nudges.at(time.monotonic())[1])

    def nudge(self, distance: float, rng: random.Random) -> None:
        now = time.monotonic()
        count, point = self._nudges.at(now)
        self._nudges.set(now, (count + 1, wander(point, distance, rng)))

    def unplug(self) -> None:
        self._plugs += 1
        self.firmware.change(self.firmware.defaults, reported=True)

    @contextmanager
    def session(self) -> Iterator[Methods]:
        """One client's handle, which is dead for good once the camera has been unplugged."""
        handle, plugs = object(), self._plugs

        def while_plugged(method: Callable[..., Any], *arguments: Any) -> Any:
            if plugs != self._plugs or self._ledger.find("camera_unplugged", self.name):
                raise _failure(errno.ENODEV)
            return method(*arguments)

        methods: Methods = {
            "info": lambda: {"model": self.model.title, "simulated": True, "details": self.model.details},
            "controls": lambda: [(number, *astuple(control)) for number, control in self.model.controls.items()],
            "get": self.firmware.get,
            "set": self._set,
            "start": partial(self._start, handle),
            "grab": partial(self._grab, handle),
        }
        try:
            yield {name: partial(while_plugged, method) for name, method in methods.items()}
        finally:
            if self._owner is handle:
                self._owner = self._stream = None
                self._ledger.take("exposure_lock_lost", self.name)
                self._in_use.release()

    def _set(self, control: int, value: int) -> None:
        with self._ledger.lock:
            self.firmware.set(control, value)
            if not is_automatic(self.firmware.actual.at(time.monotonic())):
                self._ledger.take("exposure_lock_lost", self.name)

    def _start(
        self, handle: object, width: int, height: int, fps: float, pixels: Literal["jpeg", "bgr"]
    ) -> tuple[Any, ...]:
        # The wait lets the thread of a client that has just closed the camera notice it.
        if self._owner is not handle and not self._in_use.acquire(timeout=1.5):
            raise _failure(errno.EBUSY)
        self._owner, self._last = handle, None
        self.firmware.forget_exposure()
        mode, now = self.model.nearest_mode(Mode(width, height, fps, pixels)), time.monotonic()
        view = self._view(now, self.firmware.actual.at(now))
        self._stream = Stream(self.model, self._scene, mode, view, self._random)
        return astuple(mode)

    def _grab(self, handle: object) -> WithBytes:
        if self._owner is not handle or not (stream := self._stream):
            raise _failure(errno.EINVAL)
        self._wait_while_hung(stream)
        now = time.monotonic()
        stamp = stream.queue.take(now, _period_s(stream.mode, self.firmware.actual.at(now)))
        time.sleep(max(stamp - now, 0))
        if self._last and self._ledger.find("frozen_frames", self.name):
            data, truth = self._last[0], replace(self._last[1], stamp=stamp, frozen=True)
        else:
            data, truth = self._last = self._expose(stream, stamp)
        flagged = False
        if (fault := self._ledger.find("damaged_frames", self.name)) and self._random.random() < DAMAGED_SHARE:
            data, flagged = mjpeg.damage(data, str(fault.detail), self._random), fault.detail == "flagged"
            truth = replace(truth, sha256=hashlib.sha256(data).hexdigest(), damaged=True)
        self._log.write(truth)
        return WithBytes([stamp, flagged], data)

    def _wait_while_hung(self, stream: Stream) -> None:
        deadline = time.monotonic() + self._timeout_s
        while self._ledger.find("camera_hung", self.name):
            time.sleep(0.01)
            stream.queue = BufferQueue(time.monotonic(), 1 / stream.mode.fps)
            if time.monotonic() > deadline:
                raise _failure(errno.ETIMEDOUT)

    def _expose(self, stream: Stream, stamp: float) -> tuple[bytes, TrueFrame]:
        end = stamp - READOUT_FRAMES / stream.mode.fps
        values = self.firmware.actual.at(end - CONTROL_LAG_FRAMES / stream.mode.fps)
        exposure = self._meter.expose(values, end, _period_s(stream.mode, values))
        middle = end - exposure.seconds / 2
        view = self._view(middle, values)
        data = stream.picture(view, values[models.BRIGHTNESS] - self.firmware.defaults[models.BRIGHTNESS], exposure)
        lux, (x, y) = lux_and_xy(exposure.lighting.total)
        return data, TrueFrame(
            camera=self.name,
            stamp=stamp,
            sha256=hashlib.sha256(data).hexdigest(),
            lux=round(lux, 4),
            xy=(round(x, 5), round(y, 5)),
            exposure_us=round(exposure.seconds * 1e6),
            auto=is_automatic(values),
            view=self._nudges.at(middle)[0] + view.arrangement.moves,
            placed=view.arrangement.placed,
        )

    def _view(self, at: float, values: Values) -> View:
        manual_focus = values.get(models.AUTO_FOCUS) == 0
        defocus = abs(values[models.FOCUS] - self.firmware.defaults[models.FOCUS]) if manual_focus else 0
        return View(self._scene.arrangement.at(at), self._nudges.at(at)[1], defocus)


def _period_s(mode: Mode, values: Values) -> float:
    """The frame interval limits the exposure, unless the camera is allowed to slow down for it."""
    slows = values.get(models.DYNAMIC_FRAMERATE) and values[models.AUTO_EXPOSURE] == models.MANUAL
    return max(1 / mode.fps, values[models.EXPOSURE] / 1e4 if slows else 0)
