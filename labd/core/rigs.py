"""A rig as users see it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from labd.core.factors import Values


class DeviceStatus(BaseModel):
    name: str
    kind: Literal["light", "sensor", "camera"]
    state: Literal["idle", "open", "failed", "unknown"]
    """A device is open only while a run needs it, so `idle` says nothing of its health: the doctor does."""
    detail: str | None


class RigStatus(BaseModel):
    name: str
    up: bool
    """Whether its daemon is running. If not, the rest is as it was last seen."""
    seen_at: datetime
    simulated: bool
    timezone: str
    run: int | None
    devices: list[DeviceStatus]
    setup: Values
    setup_confirmed: bool
    declarable_run: int | None = None
    """A run that asked what stands on the bench. While it waits, declaring a set-up answers it."""
    calibration: dict[str, Any] | None
    disk_free_bytes: int
    spooled: int | None = None
    """Files that wait for the bucket; None without one."""
    bucket_trouble: str | None = None
    dask: str | None = None


class CameraNow(BaseModel):
    size: tuple[int, int]
    luma: float
    clipped: float
    outline: list[tuple[float, float]] | None
    """Where the patch that a run is waiting for goes, in shares of the picture."""


class Live(BaseModel):
    lux: dict[str, float | None]
    cameras: dict[str, CameraNow]


class Finding(BaseModel):
    verdict: Literal["ok", "warning", "problem"]
    subject: str
    message: str


class Health(BaseModel):
    healthy: bool
    checks: dict[str, bool]


class Verification(BaseModel):
    files: int
    missing: list[str]
    corrupt: list[str]
    runs: list[int]
    """Those that have a frame among the missing or corrupt files."""
    unchecked: dict[str, int] = {}
    """How many files may be only with each rig whose daemon is down."""
