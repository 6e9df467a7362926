"""Where a photosim run's figure stands, what it wears, and what counts as a box on it."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from pydantic import BaseModel

from labd.core.errors import InvalidError
from labd.core.factors import Values
from labd.core.plans.photosim import Background, Spacing

RENDERER = "photosim/1"
OBJECT = "figure"
ON_FIGURE_IOU = 0.3
"""Looser than COCO's 0.5: a far figure is a few of the network's pixels wide, and its box is placed no better."""
PLACE, OUTFIT = ("x", "y", "height"), ("pattern", "colors_from", "shading")
Polygon = Sequence[Sequence[float]]


class Place(NamedTuple):
    """The figure's box, in whole pixels."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def at(cls, x: float, y: float, height: float, aspect: float) -> Place:
        """`aspect` is the figure's width over its height."""
        width = max(round(height * aspect), 1)
        left = round(x - width / 2)
        return cls(left, round(y - height), left + width, round(y))

    @property
    def values(self) -> Values:
        return {"x": (self.left + self.right) / 2, "y": float(self.bottom), "height": float(self.bottom - self.top)}


class Outfit(BaseModel, frozen=True):
    pattern: str
    colors_from: str | None = None
    shading: str = "no"
    texture: str | None = None
    """A stored file's hash."""
    size: float = 1
    color: tuple[int, int, int] | None = None

    @property
    def values(self) -> Values:
        return self.model_dump(include=set(OUTFIT), exclude_none=True)

    @property
    def cloth(self) -> str:
        return self.pattern + (f" from {self.colors_from}" if self.colors_from else "")

    @property
    def title(self) -> str:
        return self.cloth + (", shaded" if self.shading == "yes" else "")


def rows(background: Background, spacing: float) -> Iterator[tuple[int, int]]:
    """The row of the feet and the height there, from far to near. Over flat ground, height is linear in the row."""
    far, near = background.far, background.near
    y = far.y
    while y < near.y:
        height = far.height + (near.height - far.height) * (y - far.y) / (near.y - far.y)
        yield y, round(height)
        y += max(round(height * spacing), 1)
    yield near.y, round(near.height)


def places(background: Background, size: tuple[int, int], aspect: float, spacing: Spacing) -> Iterator[Place]:
    """With the feet in the region, and the whole figure in the picture. `size` is that picture's width and height."""
    for name, end in (("near", background.near), ("far", background.far)):
        if end.y > size[1] or end.y < round(end.height):
            raise InvalidError(
                f"{name}: a figure {end.height:g} px tall with its feet on row {end.y} does not fit in the picture, "
                f"which is {size[0]} × {size[1]} after resizing"
            )
    for y, height in rows(background, spacing.y):
        width = max(round(height * aspect), 1)
        step = max(width * spacing.x, 1)
        for start, stop in _spans(background.region, y) if background.region else [(0, size[0])]:
            first, last = max(math.ceil(start - width / 2), 0), min(math.floor(stop - width / 2), size[0] - width)
            count = math.floor((last - first) / step) + 1
            middle = first + (last - first - (count - 1) * step) / 2
            for index in range(count):
                left = math.floor(middle + index * step + 0.5)
                yield Place(left, y - height, left + width, y)


def color_region(background: Background, width: int) -> Polygon:
    """By default, the band that reaches from the highest head to the nearest feet."""
    top, bottom = min(end.y - end.height for end in (background.far, background.near)), background.near.y
    return background.color_region or background.region or [(0, top), (width, top), (width, bottom), (0, bottom)]


def _spans(polygon: Polygon, y: float) -> list[tuple[float, float]]:
    """The stretches of a row that lie in a polygon or on its outline."""
    found: list[tuple[float, float]] = []
    for row in (y - 1e-6, y + 1e-6):
        crossings = sorted(
            round(x1 + (x2 - x1) * (y - y1) / (y2 - y1), 6)
            for (x1, y1), (x2, y2) in pairwise([*polygon, polygon[0]])
            if (y1 < row) != (y2 < row)
        )
        found += zip(crossings[::2], crossings[1::2], strict=True)
    merged: list[tuple[float, float]] = []
    for start, end in sorted(found):
        if merged and start < merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
