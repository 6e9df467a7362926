"""What the sensors on a serial port share."""

import termios
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from labd_drivers.device import DeviceError, DeviceInfo
from labd_drivers.feed import Feed
from labd_drivers.sensor import Reading

_KEPT_READINGS = 500


class PortSensor(ABC):
    """A `LuxSensor` made from a blocking generator of readings."""

    count_lux: float
    period_s: float

    def __init__(self, name: str, model: str, port: Path, *, boot_s: float, silence_s: float) -> None:
        self.name = name
        self._label = f'sensor "{name}"'
        self._model = model
        self._port = port
        self._boot_s = boot_s
        self._silence_s = silence_s
        self._feed: Feed[Reading] | None = None

    @abstractmethod
    def _readings(self, stop: threading.Event) -> Iterator[Reading]:
        """Open the port and read it until `stop`. The first reading must be proof that the sensor works."""

    async def open(self) -> DeviceInfo:
        await self.close()
        self._feed = Feed(self._label, self._explained, _KEPT_READINGS)
        try:
            # The spare second lets `_readings` give up first, since it knows why.
            await self._feed.read(0, self._boot_s + 1)
        except BaseException:
            await self.close()
            raise
        return DeviceInfo(self._model, details={"port": str(self._port), "count_lux": self.count_lux})

    async def read(self, after: float) -> Reading:
        if self._feed is None:
            raise DeviceError(f"{self._label} is closed; open it first")
        return await self._feed.read(after, self._silence_s)

    async def close(self) -> None:
        feed, self._feed = self._feed, None
        if feed:
            await feed.close()

    def _explained(self, stop: threading.Event) -> Iterator[Reading]:
        try:
            yield from self._readings(stop)
        except (OSError, termios.error) as error:
            raise DeviceError(
                f"{self._label}: cannot use {self._port} ({error}); check that it is plugged in, that no other "
                "program has it open, and that you are in the group dialout"
            ) from error
