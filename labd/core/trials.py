"""A trial and its frames, on their way into the store."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

Status = Literal["ok", "rejected", "unreachable", "superseded"]
Role = Literal["measure", "reference", "check"]


@dataclass(frozen=True)
class FrameRecord:
    camera: str | None
    captured_at: datetime | None
    sha256: str
    width: int
    height: int
    luma: float | None
    clipped: float | None
    position: int | None = None
    time_s: float | None = None
    resized: bool = False
    recipe: dict[str, Any] | None = None


@dataclass(frozen=True)
class TrialRecord:
    started_at: datetime
    step: int | None
    setup: int = 1
    role: Role = "measure"
    status: Status = "ok"
    reason: str | None = None
    verified_by: str | None = None
    reference: int | None = None
    level_set: float | None = None
    lux_measured: float | None = None
    lux_uncorrected: bool | None = None
    room_lux: float | None = None
    settle_s: float | None = None
    readings: dict[str, Any] | None = None
    controls: dict[str, Any] | None = None
    look: dict[str, Any] | None = None
    """What later trials are compared with; kept for references and calibrations only."""
    segment: int | None = None
    frames: Iterable[FrameRecord] = ()
