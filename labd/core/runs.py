"""A run as users see it, and the moves between its states."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import BaseModel


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    PAUSED = "paused"
    STALLED = "stalled"
    SCORING = "scoring"
    COMPLETED = "completed"
    INCOMPLETE = "incomplete"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = frozenset({State.RUNNING, State.WAITING, State.STALLED})
"""The states in which a run holds its lane."""
FINISHED = frozenset({State.COMPLETED, State.INCOMPLETE, State.FAILED, State.CANCELLED})
_OPEN = frozenset(State) - FINISHED

MOVES: dict[str, tuple[frozenset[State], State]] = {
    # move: (the states that allow it, the state that it leads to)
    "start": (frozenset({State.QUEUED}), State.RUNNING),
    "ask": (frozenset({State.RUNNING, State.STALLED}), State.WAITING),
    "confirm": (frozenset({State.WAITING}), State.RUNNING),
    "stall": (ACTIVE | {State.SCORING}, State.STALLED),
    "recover": (frozenset({State.STALLED}), State.RUNNING),
    "requeue": (ACTIVE, State.QUEUED),
    "park": (ACTIVE | {State.QUEUED}, State.QUEUED),
    "score": (ACTIVE, State.SCORING),
    "pause": (_OPEN - {State.PAUSED}, State.PAUSED),
    "resume": (frozenset({State.PAUSED, State.FAILED}), State.QUEUED),
    "redo": (frozenset(State), State.QUEUED),
    "rescore": (frozenset({State.COMPLETED, State.INCOMPLETE}), State.SCORING),
    "cancel": (_OPEN, State.CANCELLED),
    "fail": (ACTIVE, State.FAILED),
    "complete": (frozenset({State.SCORING}), State.COMPLETED),
    "fall short": (frozenset({State.SCORING}), State.INCOMPLETE),
}


class Progress(BaseModel):
    steps: int
    steps_ok: int
    scorings: int
    """Frames so far, times detectors."""
    scorings_done: int


class Run(BaseModel):
    id: int
    rig: str
    name: str
    kind: str
    state: State
    message: str | None
    """What the run waits for, or why it stalled, failed or fell short."""
    simulated: bool
    scene: str | None
    has_truth: bool
    """It has a scene, labels or placements, and so the table `objects`."""
    tags: list[str]
    notes: str
    priority: int
    submitted_by: str
    created_at: datetime
    not_before: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    progress: Progress
    time_left_s: float | None
    """Of capture; None where it is not known."""
    assets: list[int] = []


class RunDetail(Run):
    plan: dict[str, Any]
    provenance: dict[str, Any]


class Prompt(BaseModel):
    at: datetime
    instruction: str


class DryRun(BaseModel):
    kind: str
    simulated: bool
    conditions: int
    steps: int
    frames: int
    held: dict[str, float | str] = {}
    """The factors that have one value throughout."""
    duration_s: float | None = None
    """Of capture, with no fault and no wait for a person."""
    starts_at: datetime
    finishes_at: datetime | None = None
    disk_bytes: int = 0
    calibration: int | None = None
    unreachable: list[str] = []
    uncorrected: list[str] = []
    """Colours under which lux is the sensor's own figure, which can be off twofold."""
    prompts: list[Prompt] = []
    notes: list[str] = []


class Event(BaseModel):
    id: int
    rig: str
    run: int | None
    at: datetime
    kind: str
    message: str
