"""A USB webcam, with its controls locked and its frames chosen by timestamp."""

import dataclasses
import math
import time
from collections.abc import Callable

from labd_drivers.camera import Frame
from labd_drivers.device import DeviceError, DeviceInfo, SetupError
from labd_drivers.feed import Feed, detached
from labd_drivers.uvc import controls
from labd_drivers.uvc.exposure import Exposures, is_lifecam
from labd_drivers.uvc.settings import UvcSettings
from labd_drivers.uvc.stream import Stream, explained

_KEPT_S = 3
_START_S = 5
"""How much longer than any other the first frame may take."""
_FRAMES_AFTER_AUTOMATIC = 10


class UvcCamera:
    Settings = UvcSettings

    def __init__(self, name: str, settings: UvcSettings) -> None:
        self.name = name
        self.settings = settings
        self._label = f'camera "{name}"'
        self._exposures = settings.exposures()
        self._live: tuple[Stream, Feed[Frame]] | None = None
        self._locked: list[controls.Id] = []
        self._unlocked_until = 0.0

    async def open(self) -> DeviceInfo:
        await self.close()
        settings = self.settings
        stream = Stream(self._label, settings)
        feed = Feed(self._label, stream.frames, keep=math.ceil(_KEPT_S * settings.fps))
        self._live, self._locked = (stream, feed), []
        try:
            # Some cameras forget their controls as the stream starts, so the lock comes after a frame.
            await feed.read(0, settings.timeout_s + _START_S)
            control = stream.offered.get(controls.Id.exposure_us)
            self._exposures = Exposures(settings.fps, is_lifecam(stream.info), control)
            trusted = await self.lock(settings.exposure_us)
            frame = await feed.read(0, settings.timeout_s)
            while frame.began < trusted:
                self._unlocked_until = frame.at
                frame = await feed.read(frame.at, settings.timeout_s)
        except ValueError as error:
            await self.close()
            raise SetupError(f"{self._label}: {error}") from None
        except BaseException:
            await self.close()
            raise
        mode = settings.model_dump(include={"device", "width", "height", "fps", "format"})
        exposure = {"exposure": "locked" if settings.exposure_locked else "not locked"}
        return dataclasses.replace(stream.info, details=stream.info.details | mode | exposure)

    async def close(self) -> None:
        live, self._live = self._live, None
        if live:
            await live[1].close()

    def exposures_us(self) -> list[int]:
        return self._exposures.stops_us() if self.settings.exposure_locked else [self.settings.exposure_us]

    def check(self, exposure_us: int) -> None:
        if self.settings.exposure_locked:
            self._exposures.check(exposure_us)
        elif exposure_us != self.settings.exposure_us:
            raise ValueError("the exposure cannot be changed while exposure_locked = false")

    async def lock(self, exposure_us: int) -> float:
        self.check(exposure_us)
        stream, first = self._opened()[0], not self._locked
        stream.exposure = (math.inf, 0)
        try:
            values = controls.targets(stream.offered, self.settings, exposure_us)
            automatic = await self._call(lambda: controls.write(stream.device, values, first=first))
        except ValueError as error:
            raise SetupError(f"{self._label}: {error}") from None
        self._locked = list(values)
        frames = max(self.settings.lock_frames, _FRAMES_AFTER_AUTOMATIC if first or automatic else 0)
        trusted = time.monotonic() + frames / self.settings.fps
        if self.settings.exposure_locked:
            stream.exposure = (trusted, exposure_us / 1e6)
        return trusted

    async def controls(self) -> dict[str, int]:
        stream, _ = self._opened()
        return await self._call(lambda: controls.read(stream.device, self._locked))

    async def read(self, after: float) -> Frame:
        return await self._opened()[1].read(max(after, self._unlocked_until), self.settings.timeout_s)

    async def _call[Result](self, call: Callable[[], Result]) -> Result:
        try:
            return await detached(call, self.settings.timeout_s + _START_S)
        except OSError as error:
            raise explained(self._label, self.settings.device, error) from error

    def _opened(self) -> tuple[Stream, Feed[Frame]]:
        if self._live is None or not hasattr(self._live[0], "offered"):  # Or it is still being opened.
            raise DeviceError(f"{self._label} is closed; open it first")
        return self._live
