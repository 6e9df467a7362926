"""Reads a device without pause in a thread of its own, so that nothing old waits in a queue and passes for new."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress

from labd_drivers.camera import Frame
from labd_drivers.device import DeviceError
from labd_drivers.sensor import Reading

_CLOSE_S = 1.5


async def detached[Result](call: Callable[[], Result], timeout_s: float) -> Result:
    """Like `asyncio.to_thread`, except that a call which never returns cannot keep the process from ending."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    async with asyncio.timeout(timeout_s):
        return await asyncio.wrap_future(future)


class Feed[Sample: (Frame, Reading)]:
    """The latest samples from `source`, a generator that opens the device, and closes it once its event is set.

    Only the reader's thread opens and closes the device, so a read that hangs never has it closed under its feet.
    """

    def __init__(self, label: str, source: Callable[[threading.Event], Iterator[Sample]], keep: int) -> None:
        self._label = label
        self._loop = asyncio.get_running_loop()
        self._samples: deque[Sample] = deque(maxlen=keep)
        self._heard = time.monotonic()
        self._failure: Exception | None = None
        self._changed = asyncio.Event()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(source,), name=label, daemon=True)
        self._thread.start()

    async def read(self, after: float, silence_s: float) -> Sample:
        """The oldest kept sample with `at > after`. A dead or silent device raises, even if it left samples."""
        while True:
            if self._stop.is_set():
                raise DeviceError(f"{self._label} is closed; open it first")
            if isinstance(self._failure, DeviceError):
                raise type(self._failure)(*self._failure.args) from self._failure
            if self._failure:
                raise DeviceError(f"{self._label}: reading failed: {self._failure!r}") from self._failure
            left_s = self._heard + silence_s - time.monotonic()
            if left_s <= 0:
                raise DeviceError(f"{self._label} has sent nothing usable for {silence_s:g} s; check its cable")
            # The copy is atomic; iterating the deque itself would race with the reader.
            if sample := next((sample for sample in self._samples.copy() if sample.at > after), None):
                return sample
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(left_s):
                    await self._changed.wait()

    async def close(self) -> None:
        """Wait a moment for the device to be let go. A reader that is stuck lets go whenever it returns."""
        self._stop.set()
        self._changed.set()
        with suppress(TimeoutError):
            await detached(self._thread.join, _CLOSE_S)

    def _run(self, source: Callable[[threading.Event], Iterator[Sample]]) -> None:
        try:
            for sample in source(self._stop):
                self._samples.append(sample)
                self._heard = time.monotonic()
                self._wake()
        except Exception as error:
            self._failure = error
            self._wake()

    def _wake(self) -> None:
        try:
            self._loop.call_soon_threadsafe(self._changed.set)
        except RuntimeError:  # The loop has ended, so nobody is left to close the device.
            self._stop.set()
