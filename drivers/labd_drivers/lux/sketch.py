"""A lux sensor on an Arduino or ESP board that prints its readings unasked."""

import dataclasses
import re
import threading
import time
from collections.abc import Iterator
from typing import Literal, Self

import serial
from pydantic import Field, field_validator, model_validator

from labd_drivers.device import DeviceError, DeviceSettings, SettingsPath
from labd_drivers.lux.lines import SATURATED, SKETCHES, Sketch, interpret
from labd_drivers.lux.port import PortSensor
from labd_drivers.sensor import Reading

_POLL_S = 0.01
_LEFTOVERS_S = 0.1
"""A USB adapter may hand over old lines just after the port opens."""
_LONGEST_LINE = 1024


class SketchSettings(DeviceSettings):
    port: SettingsPath
    sketch: Literal["bh1750", "tsl2591", "veml7700"] | None = None
    pattern: str | None = Field(None, description="Matches a whole line, with the number in a group named lux.")
    baud: int | None = Field(None, gt=0)
    count_lux: float | None = Field(None, gt=0)
    period_s: float | None = Field(None, gt=0, le=600)
    integration_s: float | None = Field(None, gt=0, le=600)
    timeout_s: float | None = Field(None, gt=0, le=3600, description="How long a silence is a failure.")
    boot_s: float = Field(5, gt=0, le=3600, description="How long the board may take to start.")

    @field_validator("pattern")
    @classmethod
    def _has_lux_group(cls, pattern: str | None) -> str | None:
        try:
            if pattern is not None and "lux" not in re.compile(pattern).groupindex:
                raise ValueError(r"needs a group named lux, as in 'lux=(?P<lux>\S+)'")
        except re.error as error:
            raise ValueError(f"is not a regular expression: {error}") from error
        return pattern

    @model_validator(mode="after")
    def _one_format(self) -> Self:
        if (self.sketch is None) == (self.pattern is None):
            raise ValueError(f"give either sketch ({', '.join(SKETCHES)}) or pattern")
        if self.pattern is not None and self.count_lux is None:
            raise ValueError("a pattern needs count_lux, the smallest step between two readings")
        return self

    def resolved(self) -> Sketch:
        period_s = self.period_s or 1.0
        # An unknown sketch may integrate for the whole of its period.
        own = Sketch("serial lux sensor", self.pattern or "", 9600, 0, period_s, integration_s=period_s)
        overrides = self.model_dump(include={"baud", "count_lux", "period_s", "integration_s"}, exclude_none=True)
        return dataclasses.replace(SKETCHES[self.sketch] if self.sketch else own, **overrides)


class SketchSensor(PortSensor):
    Settings = SketchSettings

    def __init__(self, name: str, settings: SketchSettings) -> None:
        self.settings = settings
        self._sketch = settings.resolved()
        self.count_lux = self._sketch.count_lux
        self.period_s = self._sketch.period_s
        super().__init__(
            name,
            self._sketch.model,
            settings.port,
            # Two periods more, because the first line is never used.
            boot_s=settings.boot_s + 2 * self.period_s,
            silence_s=settings.timeout_s or max(5, 3 * self.period_s),
        )

    def _readings(self, stop: threading.Event) -> Iterator[Reading]:
        with serial.Serial(str(self._port), self._sketch.baud, timeout=_POLL_S, exclusive=True) as port:
            lines = _lines(port, stop)
            if first := self._first(lines):
                yield first
            for since, line in lines:
                if line and (reading := self._reading(since, line)):
                    yield reading

    def _first(self, lines: Iterator[tuple[float, str]]) -> Reading | None:
        opened = time.monotonic()
        heard = None
        for since, line in lines:
            # The port may have opened in the middle of the first line, whose tail could pass for a reading.
            reading = self._reading(since, line) if line and heard and since > opened + _LEFTOVERS_S else None
            # A saturated sensor works, and the lamp cannot be dimmed until the rig is open.
            if reading and reading.fault in (None, SATURATED):
                return reading
            heard = line or heard
            if time.monotonic() > opened + self._boot_s:
                sent = f"its last line was {heard[:100]!r}" if heard else "it sent no line"
                raise DeviceError(
                    f"{self._label}: no reading from {self._port} in {self._boot_s:g} s; {sent}. Check the sensor's "
                    f"wiring, and that the board runs the sketch in the settings at {self._sketch.baud} baud"
                )
        return None

    def _reading(self, since: float, line: str) -> Reading | None:
        meaning = interpret(self._sketch, line)
        if meaning is None:
            return None
        # The chip runs free, so the value that the sketch fetched may have been finished one integration earlier.
        began, at = since - 2 * self._sketch.integration_s, time.monotonic()
        if isinstance(meaning, str):
            return Reading(began, at, None, line, meaning)
        return Reading(began, at, meaning, line)


def _lines(port: serial.Serial, stop: threading.Event) -> Iterator[tuple[float, str]]:
    """Whole lines, each with a time before which it had not begun to arrive; and an empty line at each poll.

    That time is when the port was last emptied. The time of reading would pass off a backlog as new
    whenever this thread has been held up.
    """
    partial = b""
    since = emptied = time.monotonic()
    while not stop.is_set():
        asked = time.monotonic()
        waiting = port.in_waiting
        arrived_after = emptied if waiting else asked
        emptied = asked
        if not partial:
            since = arrived_after
        *whole, partial = (partial + port.read(waiting or 1)).split(b"\n")
        for line in whole:
            yield since, line.decode(errors="replace").strip()
            since = arrived_after
        partial = partial[:_LONGEST_LINE]
        yield since, ""
