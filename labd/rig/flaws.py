"""What can be wrong with a trial or a check. A stored `reason` starts with one of these kinds."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    IGNORED = "ignored command"
    UNPOWERED = "unpowered bulb"
    WRONG_COLOR = "wrong colour"
    WRONG_LIGHT = "wrong light"
    UNSTEADY = "light changed during capture"
    LOST_LOCK = "lost exposure lock"
    FROZEN = "frozen frames"
    DAMAGED = "damaged frames"
    SENSOR = "sensor fault"
    OFF_TARGET = "lux off target"
    ROOM_BRIGHTER = "room light"
    ROOM_DARKER = "room darker"
    DRIFT = "drift"
    CAMERA_MOVED = "camera moved"
    OBJECT_MOVED = "object moved"


@dataclass(frozen=True)
class Flaw:
    kind: Kind
    detail: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}"


class StallError(Exception):
    """The run cannot go on just now, though every device answers. Its lane waits, and tries again."""
