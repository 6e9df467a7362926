"""A Konica Minolta CL-200A chroma meter."""

import math
import operator
import re
from functools import reduce

from labd.sim.photocell import Photocell

WAIT_S, INTEGRATION_S = 0.5, 0.3
COUNT_LUX = 0.1
CHROMATICITY_FROM_LUX = 5
FRAME = re.compile(rb"\x02([ -~]{8})\x03[0-9A-F]{2}\r\n\Z")
PC_MODE, HOLD, EXT_MODE, MEASURE, READ = "00541   ", "99551  0", "004010  ", "994021  ", "00021200"


def framed(body: str) -> bytes:
    checked = body.encode() + b"\x03"
    return b"\x02%s%02X\r\n" % (checked, reduce(operator.xor, checked))


def number(value: float, finest_exponent: int) -> str:
    """A sign, four digits and an exponent: digits × 10^(exponent – 4)."""
    exponent = next(e for e in range(finest_exponent, 10) if round(value * 10 ** (4 - e)) < 10000)
    digits = round(value * 10 ** (4 - exponent))
    return f"{'+' if digits else '='}{digits:4d}{exponent}"


class Cl200a:
    def __init__(self, cell: Photocell, speed: float) -> None:
        self._cell, self._integration_s = cell, INTEGRATION_S / speed
        self.baud: int | None = None
        self.settings: dict[str, str | float] = {"driver": "cl200a", "wait_s": WAIT_S / speed}
        self.due = math.inf
        self.restart(0)

    def restart(self, now: float) -> None:
        self._heard = b""
        self._done: set[str] = set()
        self._triggered_at: float | None = None
        self._result = f"1 10{number(0, 3)}{number(0, 0) * 2}"

    def exchange(self, heard: bytes, now: float) -> bytes:
        *lines, self._heard = (self._heard + heard).split(b"\n")
        frames = [frame for line in lines if (frame := FRAME.search(line + b"\n"))]
        bodies = [frame[1].decode() for frame in frames if frame[0] == framed(frame[1].decode())]
        return b"".join(framed(reply) for body in bodies if (reply := self._obey(body, now)))

    def _obey(self, body: str, now: float) -> str | None:
        if body == PC_MODE:
            self._done.add(body)
            return "0054    "
        if PC_MODE not in self._done:
            return None
        if body == HOLD:
            self._done.add(body)
        elif body == EXT_MODE:
            if HOLD not in self._done:
                return "0040 4  "
            self._done.add(body)
            return "0040    "
        elif body == MEASURE and EXT_MODE in self._done:
            self._triggered_at = now
        elif body == READ:
            return f"0002{self._read(now)}"
        return None

    def _read(self, now: float) -> str:
        """Without a new trigger it repeats the last measurement."""
        if self._triggered_at is not None:
            during = self._triggered_at, min(self._triggered_at + self._integration_s, now)
            lux = self._cell.counts(*during, COUNT_LUX) * COUNT_LUX
            x, y = self._cell.xy(*during)
            error = " " if lux >= CHROMATICITY_FROM_LUX else "6"
            self._result, self._triggered_at = f"1{error}10{number(lux, 3)}{number(x, 0)}{number(y, 0)}", None
        return self._result
