"""A camera's stream: when frames are exposed, which of them find a free buffer, and their bytes."""

import math
import random
import time
from collections import deque

import numpy as np

from labd.sim import mjpeg
from labd.sim.metering import Exposure
from labd.sim.models import Model
from labd.sim.optics import Optics, View
from labd.sim.scene import Scene
from labd_drivers.uvc.seam import Mode

BUFFERS = 4
SAME_LIGHT = 0.001
BANK_FROM_PIXELS = 640 * 400
REDRAW_EVERY = 30


class BufferQueue:
    """The kernel's buffers. While all are full new frames are lost, so a slow reader gets old ones."""

    def __init__(self, now: float, period_s: float) -> None:
        self._stamps: deque[float] = deque()
        # Late enough that the whole of the first exposure lies after the start.
        self._next = now + 2 * period_s

    def take(self, now: float, period_s: float) -> float:
        """The stamp of the oldest frame, which is still to come if none is waiting."""
        while not self._stamps or (self._next <= now and len(self._stamps) < BUFFERS):
            self._stamps.append(self._next)
            self._next += period_s
        if self._next <= now:
            self._next += (math.floor((now - self._next) / period_s) + 1) * period_s
        return self._stamps.popleft()


class Stream:
    def __init__(self, model: Model, scene: Scene, mode: Mode, view: View, rng: random.Random) -> None:
        self.mode, self._model, self._random = mode, model, rng
        self._optics = Optics(model, scene, (mode.width, mode.height), np.random.default_rng(rng.getrandbits(64)))
        self._optics.look(view)
        self._bank = mjpeg.RowBank(rng)
        self._banked: tuple[View, int, Exposure] | None = None
        self._header, self._count = b"", 0
        self.queue = BufferQueue(time.monotonic(), 1 / mode.fps)

    def picture(self, view: View, brightness: int, exposure: Exposure) -> bytes:
        self._optics.look(view)
        if self.mode.format == "bgr":
            return self._optics.draw(exposure, brightness).tobytes()
        # A small frame is cheap to draw, and has too few rows to be shuffled without repeats.
        if self.mode.width * self.mode.height < BANK_FROM_PIXELS or not self._is_banked(view, brightness, exposure):
            self._bank, self._banked, self._count = mjpeg.RowBank(self._random), (view, brightness, exposure), 0
        self._count += 1
        if self._bank.full and self._count % REDRAW_EVERY:
            return self._header + self._bank.shuffled()
        self._header, scan = mjpeg.encode(self._optics.draw(exposure, brightness), self._model.huffman_tables)
        self._bank.add(scan)
        return self._header + scan

    def _is_banked(self, view: View, brightness: int, exposure: Exposure) -> bool:
        if self._banked is None or self._banked[:2] != (view, brightness):
            return False
        drawn = self._banked[2]
        change = abs(drawn.left - exposure.left) + abs(drawn.right - exposure.right)
        return bool((change < SAME_LIGHT * (drawn.left + drawn.right)).all())
