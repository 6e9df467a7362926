"""An Arduino running the stock example sketch of one of three lux chips."""

from collections.abc import Callable
from dataclasses import dataclass

from labd.sim.photocell import Photocell

BOOT_S = 1.5
BOOT_NOISE = b"\x00\xf8\x80\xfe\x1c\xe0"
BH1750_COUNT_LUX, TSL2591_COUNT_LUX, VEML7700_COUNT_LUX = 1 / 1.2, 408 / (300 * 25), 0.4608
INFRARED_SHARE = 0.11


def bh1750_lines(counts: int, uptime_ms: int) -> list[str]:
    return [f"Light: {min(counts, 65535) * BH1750_COUNT_LUX:.2f} lx"]


def tsl2591_lines(counts: int, uptime_ms: int) -> list[str]:
    full = min(round(counts / (1 - INFRARED_SHARE) ** 2), 65535)
    # The infrared count takes up the rounding, so that the library's formula gives the light that there was.
    infrared = round(full - (counts * full) ** 0.5) if full < 65535 else round(full * INFRARED_SHARE)
    if full in (0, 65535):
        lux = "-1.000000" if full else "nan"
    else:
        lux = f"{(full - infrared) * (1 - infrared / full) * TSL2591_COUNT_LUX:.6f}"
    return [f"[ {uptime_ms} ms ] IR: {infrared}  Full: {full}  Visible: {full - infrared}  Lux: {lux}"]


def veml7700_lines(counts: int, uptime_ms: int) -> list[str]:
    counts = min(counts, 65535)
    lines = [f"raw ALS: {counts}", f"raw white: {min(round(counts * 1.43), 65535)}"]
    return [*lines, f"lux: {counts * VEML7700_COUNT_LUX:.2f}", *["** Low threshold"] * (counts < 10000)]


@dataclass(frozen=True)
class Chip:
    baud: int
    integration_s: float
    count_lux: float
    lines: Callable[[int, int], list[str]]
    banner: tuple[str, ...]


TSL2591_BANNER = (
    "Starting Adafruit TSL2591 Test!",
    "Found a TSL2591 sensor",
    "------------------------------------",
    "Sensor:       TSL2591",
    "Max Value:    88000.00 lux",
    "Min Value:    0.00 lux",
    "Resolution:   0.0010 lux",
    "------------------------------------",
    "",
)
CHIPS = {
    "bh1750": Chip(9600, 0.12, BH1750_COUNT_LUX, bh1750_lines, ("BH1750 Test begin",)),
    "tsl2591": Chip(9600, 0.3, TSL2591_COUNT_LUX, tsl2591_lines, TSL2591_BANNER),
    "veml7700": Chip(115200, 0.1, VEML7700_COUNT_LUX, veml7700_lines, ("Adafruit VEML7700 Test", "Sensor found")),
}


class Sketch:
    def __init__(self, name: str, cell: Photocell, period_s: float, speed: float) -> None:
        self._chip, self._cell = CHIPS[name], cell
        self._integration_s = self._chip.integration_s / speed
        self._period_s = max(period_s / speed, self._integration_s)
        self._boot_s = BOOT_S / speed
        self.baud: int | None = self._chip.baud
        self.settings: dict[str, str | float] = {
            "driver": "serial",
            "sketch": name,
            "period_s": self._period_s,
            "integration_s": self._integration_s,
        }
        self.restart(0)

    def restart(self, now: float) -> None:
        self._booted_at: float | None = None
        self.due = now + self._boot_s

    def exchange(self, heard: bytes, now: float) -> bytes:
        if now < self.due:
            return b""
        # After a stall the missed lines are not made up for: they would come in a heap, and look fresh.
        self.due = max(self.due + self._period_s, now + self._period_s / 2)
        if self._booted_at is None:
            self._booted_at = now
            return BOOT_NOISE + _printed(self._chip.banner)
        counts = self._cell.counts(now - self._integration_s, now, self._chip.count_lux)
        return _printed(self._chip.lines(counts, round((now - self._booted_at) * 1000)))


def _printed(lines: list[str] | tuple[str, ...]) -> bytes:
    return "".join(f"{line}\r\n" for line in lines).encode()
