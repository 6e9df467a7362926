"""What the daemon and a scoring worker say to each other: plain data, so that any executor can carry it."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, JsonValue

BOX_FIELDS = ("x1", "y1", "x2", "y2", "confidence", "label")
"""A box is six little-endian float32: corners in frame pixels, confidence, and an index into `Identity.labels`."""


@dataclass(frozen=True)
class Folders:
    models: Path
    """The lab's weight files; built-in names are downloaded to here."""
    cache: Path
    """Converted models and the libraries' own settings. Anything in it can be deleted."""


@dataclass(frozen=True)
class DetectorRequest:
    model: str
    """As a plan names it: a built-in name, a file in the models folder, or `hf:ORG/NAME`."""
    min_confidence: float
    size: int | None = None
    """The network's input size in pixels. None, here and below, means the family's own default."""
    classes: tuple[str, ...] | None = None
    nms_iou: float | None = None


class Identity(BaseModel):
    """Everything that decides a detector's numbers. It is pinned when a plan is accepted."""

    model_config = ConfigDict(frozen=True)

    model: str
    family: str
    weights_sha256: str
    revision: str | None = None
    settings: dict[str, JsonValue]
    labels: tuple[str, ...]

    @property
    def key(self) -> str:
        """Equal for two detectors exactly when they give the same numbers, whatever their files are called."""
        return hashlib.sha256(json.dumps([self.weights_sha256, self.settings], sort_keys=True).encode()).hexdigest()


def get_default_label(model: str) -> str:
    """Return the name that the tables give to a detector whose entry has no `name`."""
    return model if model.startswith("hf:") else model.removesuffix(".pt").removesuffix(".weights")


@dataclass(frozen=True)
class Recipe:
    """How a frame is rendered from its `Source`'s file. It must give the same pixels for as long as it is stored."""

    renderer: str
    """A key of `imaging.sources.RENDERERS`. It ends in a version, as in `digital/1`; other pixels need a new one."""
    values: dict[str, Any]
    """Plain JSON."""
    files: dict[str, Path] = field(default_factory=dict)
    """Further stored files, such as a patch."""

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"files": {role: path.name for role, path in self.files.items()}}


@dataclass(frozen=True)
class Source:
    """Where a frame's pixels come from."""

    path: Path
    position: int | None = None
    """For a frame of a video: its presentation timestamp, in the stream's own units."""
    width: int | None = None
    """Resize to this width, keeping the aspect, before anything else. Boxes are in the resized frame's pixels."""
    recipe: Recipe | None = None
    srgb: bool = False
    """Convert the pixels to sRGB by the file's colour profile. Detectors' reference implementations do not."""


@dataclass(frozen=True)
class ScoreTask:
    detector: Identity
    folders: Folders
    files: list[Source]


@dataclass(frozen=True)
class Scoring:
    """One detector's pass over one frame: packed boxes, most confident first, or why this frame has none."""

    boxes: bytes = b""
    error: str | None = None


@dataclass(frozen=True)
class Scored:
    scorings: list[Scoring]
    """One for each of the task's files, in order."""
    runtime: str
    """What computed them, for provenance; for example `openvino 2026.5 cpu float32`."""
