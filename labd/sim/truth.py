"""The bench's own record of what really happened. Times are `time.monotonic()` seconds."""

import json
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from labd.sim.photometry import ROOM_LIGHT, dimmed, dimmer_level, full_output, lux_and_xy
from labd_drivers.colors import Chromaticity, Color

CURRENT, PREVIOUS = "truth.jsonl", "truth.previous.jsonl"
LIMIT_BYTES = 250_000_000


@dataclass(frozen=True, slots=True)
class TrueFrame:
    camera: str
    stamp: float
    sha256: str
    lux: float
    xy: Chromaticity
    exposure_us: int
    auto: bool
    view: int
    placed: str | None
    frozen: bool = False
    damaged: bool = False


@dataclass(frozen=True, slots=True)
class TrueFault:
    name: str
    start: float
    end: float
    target: str | None
    detail: str | None


@dataclass(frozen=True, slots=True)
class TrueCommand:
    lamp: str
    at: float
    arrival: float
    body: dict[str, Any]
    outcome: str


@dataclass
class Truth:
    frames: list[TrueFrame] = field(default_factory=list)
    faults: list[TrueFault] = field(default_factory=list)
    commands: list[TrueCommand] = field(default_factory=list)

    def by_sha256(self) -> dict[str, list[TrueFrame]]:
        """Frozen frames and wholly clipped ones share their bytes, so a hash may have several."""
        found: dict[str, list[TrueFrame]] = {}
        for frame in self.frames:
            found.setdefault(frame.sha256, []).append(frame)
        return found


KINDS = {TrueFrame: "frame", TrueFault: "fault", TrueCommand: "command"}


def nominal(level_percent: float, color: Color) -> tuple[float, Chromaticity]:
    """The lux and CIE xy of all the light at the sensor for a setpoint, with no fault and a cold bulb."""
    return lux_and_xy(ROOM_LIGHT + dimmed(dimmer_level(level_percent)) * full_output(color.xy))


def read_truth(folder: Path) -> Truth:
    """Safe while the bench runs. A fault is listed once it has ended."""
    truth = Truth()
    for path in filter(Path.exists, (folder / PREVIOUS, folder / CURRENT)):
        with path.open("rb") as lines:
            for line in lines:
                if not line.endswith(b"\n"):
                    break
                entry = json.loads(line)
                match entry.pop("kind"):
                    case "frame":
                        truth.frames.append(TrueFrame(**entry | {"xy": tuple(entry["xy"])}))
                    case "fault":
                        truth.faults.append(TrueFault(**entry))
                    case "command":
                        truth.commands.append(TrueCommand(**entry))
    return truth


class TruthLog:
    def __init__(self, folder: Path, limit_bytes: int = LIMIT_BYTES) -> None:
        self._folder, self._limit_bytes = folder, limit_bytes
        self._lock = threading.Lock()
        self._file = (folder / CURRENT).open("ab", buffering=0)

    def write(self, entry: TrueFrame | TrueFault | TrueCommand) -> None:
        values = {"kind": KINDS[type(entry)]} | {name: getattr(entry, name) for name in entry.__slots__}
        line = json.dumps(values, separators=(",", ":")).encode() + b"\n"
        with self._lock:
            if self._file.tell() + len(line) > self._limit_bytes:
                self._file.close()
                (self._folder / CURRENT).replace(self._folder / PREVIOUS)
                self._file = (self._folder / CURRENT).open("ab", buffering=0)
            self._file.write(line)

    def close(self) -> None:
        with self._lock:
            self._file.close()
