"""What the lines printed by a microcontroller's sketch mean."""

import math
import re
from dataclasses import dataclass

SATURATED = "saturated"
RESTARTED = "the board restarted"

# Arduino prints a bad float as one of the three words.
_LUX = r"(?P<lux>-?\d+\.\d+|nan|inf|ovf)"
_TSL2591_FULL_SCALE = 65535
_TSL2591_FULL_SCALE_AT_100_MS = 36863


@dataclass(frozen=True)
class Sketch:
    """`reading` must match a whole line. `banner` and `trouble` may follow noise, so they may match anywhere."""

    model: str
    reading: str
    baud: int
    count_lux: float
    period_s: float
    integration_s: float
    saturated_lux: float = math.inf
    banner: str | None = None
    trouble: str | None = None


SKETCHES = {
    "bh1750": Sketch("BH1750", rf"Light: {_LUX} lx", 9600, 1 / 1.2, 1.0, 0.18, 54612, "BH1750 Test begin", "[BH1750]"),
    "tsl2591": Sketch(
        "TSL2591",
        rf"\[ \d+ ms \] IR: \d+ +Full: (?P<tsl2591_full>\d+) +Visible: -?\d+ +Lux: {_LUX}",
        9600,
        0.054,
        0.9,
        0.3,
        banner="Starting Adafruit TSL2591 Test!",
        trouble="No sensor found",
    ),
    "veml7700": Sketch(
        "VEML7700", rf"lux: {_LUX}", 115200, 0.4608, 0.5, 0.1, 30198, "Adafruit VEML7700 Test", "Sensor not found"
    ),
}


def interpret(sketch: Sketch, line: str) -> float | str | None:
    """Lux, or the reason why this line is a fault, or None for a line that says nothing about either."""
    if sketch.banner and sketch.banner in line:
        return RESTARTED
    if sketch.trouble and sketch.trouble in line:
        return "the board cannot reach its sensor"
    match = re.fullmatch(sketch.reading, line, re.ASCII)
    if match is None:
        return None
    if full := match.groupdict().get("tsl2591_full"):
        full_scale = _TSL2591_FULL_SCALE if sketch.integration_s > 0.1 else _TSL2591_FULL_SCALE_AT_100_MS
        if int(full) >= full_scale or match["lux"] == "-1.000000":
            return SATURATED
        if int(full) == 0 and match["lux"] == "nan":  # The library divides by the count, so darkness is 0 / 0.
            return 0.0
    try:
        # As bytes, since noise can decode to another script's digits, which float() accepts in a string.
        lux = float((match["lux"] or "").encode(errors="replace"))
    except ValueError:
        lux = math.nan
    if not 0 <= lux < math.inf:
        return f"the sensor reported {match['lux']}"
    return SATURATED if lux >= sketch.saturated_lux else abs(lux)
