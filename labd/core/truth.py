"""A box that is known to hold an object."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class TrueBox:
    label: str
    x1: float
    y1: float
    x2: float
    y2: float
    name: str | None = None
    """The object's own name, if it has one."""
    crowd: bool = False
    """A region in which a detection is neither a hit nor a false alarm: COCO's crowd."""
