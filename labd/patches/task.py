"""What the daemon and a worker say to each other about training: plain data, with no torch."""

from collections.abc import Sequence
from dataclasses import dataclass

from labd.core.factors import Values
from labd.core.plans.patch import Variation
from labd.core.scoring import Folders, Identity, Source
from labd.core.truth import TrueBox


def reported(detector: Identity) -> list[str]:
    """Its labels, or those of them that the plan keeps."""
    kept = detector.settings.get("classes")
    return [label for label in detector.labels if not isinstance(kept, list) or label in kept]


@dataclass(frozen=True)
class Example:
    source: Source
    width: int
    height: int
    boxes: Sequence[TrueBox]
    """A local patch's targets, or all that a global patch must keep clear of. A crowd is never aimed at."""
    setting: Values | None = None
    """If the source's file is a twin: the light under which to render it."""


@dataclass(frozen=True)
class Brief:
    """Everything that decides a patch."""

    detector: Identity
    folders: Folders
    method: str
    examples: Sequence[Example]
    one_scene: bool
    """The patch will stand where these pictures were taken, so they are not mirrored, and are hardly zoomed."""
    side: float
    variation: Variation
    resolution_px: int
    smoothness: float
    printability: float
    batch: int
    seed: int
    steps: int | None
    budget_s: float | None
    decoys: bool = True

    @property
    def labels(self) -> list[str]:
        """Those that are aimed at."""
        found = {box.label for example in self.examples for box in example.boxes if not box.crowd}
        return [label for label in reported(self.detector) if label in found]


@dataclass(frozen=True)
class Progress:
    checkpoint: bytes
    steps: int
    spent_s: float
    done: float
    """The share of the budget."""
    curve: dict[str, list[float]]
    """The mean `loss` and `confidence` over the steps that lead up to each `step`."""
    runtime: str
    patch: bytes | None
    """A PNG, once the budget is spent."""
