"""The Konica Minolta CL-200A chroma meter, triggered once for each reading."""

import operator
import re
import threading
import time
from collections.abc import Iterator
from functools import reduce

import serial
from pydantic import Field

from labd_drivers.device import DeviceError, DeviceSettings, SettingsPath
from labd_drivers.lux.lines import SATURATED
from labd_drivers.lux.port import PortSensor
from labd_drivers.sensor import Reading

_PC_MODE, _HOLD, _EXT_MODE, _MEASURE, _READ = "00541   ", "99551  0", "004010  ", "994021  ", "00021200"
_REPLY_S = 0.7
_TRIES = 3
_MEASUREMENT = re.compile(r"0002.(?P<error>.)(?P<range>.)(?P<battery>.)(?P<sign>[-+=])(?P<digits>[ \d]{4})(?P<e>\d).*")


class Cl200aSettings(DeviceSettings):
    port: SettingsPath
    wait_s: float = Field(0.5, gt=0, le=10, description="The pause that the meter needs after a command.")


def frame(body: str) -> bytes:
    checked = body.encode() + b"\x03"
    return b"\x02%b%02X\r\n" % (checked, reduce(operator.xor, checked))


def unframe(line: bytes) -> str | None:
    """The body of a reply, or None unless it is whole and its checksum is right."""
    line = line[line.rfind(b"\x02") :]
    body = line[1:-5].decode("ascii", errors="replace")
    return body if frame(body) == line else None


def to_lux(body: str) -> float | str:
    """Lux from the reply to a read, or the reason why it holds none."""
    reply = _MEASUREMENT.fullmatch(body)
    if reply is None or not re.fullmatch(r" *\d*", reply["digits"]):
        return "the meter's reply is not a measurement"
    if reply["error"] == "5":
        return SATURATED
    # Errors 6 and 7 concern chromaticity and colour temperature only.
    if reply["error"] not in " 67":
        return f"the meter reports error {reply['error']}; switch it off and on"
    if reply["battery"] == "1":
        return "the meter's battery is low"
    if reply["range"] == "6":
        return "the meter is changing range"
    if reply["sign"] == "=":
        return 0.0
    if reply["digits"].isspace():
        return "the meter's reply is not a measurement"
    lux = float(f"{reply['digits']}e{int(reply['e']) - 4}")
    return "the meter reported a negative value" if reply["sign"] == "-" and lux else lux


class Cl200aSensor(PortSensor):
    Settings = Cl200aSettings

    def __init__(self, name: str, settings: Cl200aSettings) -> None:
        self.settings = settings
        self.count_lux = 0.1
        self.period_s = 1.1 * settings.wait_s
        tries_s = _TRIES * (settings.wait_s + _REPLY_S)
        super().__init__(name, "Konica Minolta CL-200A", settings.port, boot_s=4 * tries_s, silence_s=tries_s)

    def _readings(self, stop: threading.Event) -> Iterator[Reading]:
        with serial.Serial(
            str(self._port), 9600, bytesize=7, parity="E", timeout=_REPLY_S, write_timeout=_REPLY_S, exclusive=True
        ) as port:
            self._take_control(port, stop)
            while not stop.is_set():
                began = time.monotonic()
                port.write(frame(_MEASURE))
                if stop.wait(self.settings.wait_s) or (body := _ask(port, _READ)) is None:
                    continue
                lux = to_lux(body)
                # Errors 1 to 4 mean that the meter has restarted or left its mode, and will not measure until set up.
                if isinstance(lux, str) and body[5:6] in ("1", "2", "3", "4"):
                    raise DeviceError(f"{self._label}: {lux}")
                if isinstance(lux, str):
                    yield Reading(began, time.monotonic(), None, body, lux)
                else:
                    yield Reading(began, time.monotonic(), lux, body)

    def _take_control(self, port: serial.Serial, stop: threading.Event) -> None:
        if not any(stop.is_set() or _ask(port, _PC_MODE) for _ in range(_TRIES)):
            raise DeviceError(f"{self._label}: no CL-200A answers on {self._port}; check that it is switched on")
        stop.wait(self.settings.wait_s)
        status = None
        for _ in range(_TRIES):
            port.write(frame(_HOLD))
            if stop.wait(self.settings.wait_s):
                return
            status = _ask(port, _EXT_MODE)
            if status and status[5:6] in (" ", "5", "6", "7"):
                stop.wait(0.4 * self.settings.wait_s)
                return
        raise DeviceError(f"{self._label}: the meter will not be triggered (it said {status!r}); switch it off and on")


def _ask(port: serial.Serial, command: str) -> str | None:
    port.reset_input_buffer()
    port.write(frame(command))
    body = unframe(port.read_until(b"\n", 256))
    return body if body and body[:4] == command[:4] else None
