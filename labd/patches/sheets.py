"""Lays out what the network sees in one pass.

Most of a photo has no bearing on a local patch, so a sheet is a mosaic of crops about the targets, each at about the
scale at which the detector would see it. A global patch gets a whole picture.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from labd.detectors.interface import Size
from labd.patches.places import Points, as_rows, in_the_clear, on_target
from labd.patches.task import Brief

ZOOM = 1.35
SCENE_ZOOM = 1.04
MARGIN = 0.08
"""Of the box's diagonal, on each side."""
IN_SIGHT = 0.75
"""The share of a box that a tile must show for it to count."""
FULL_WORTH = 0.4
"""A target under this share of its picture's height shows little of the patch, and is drawn less often."""
TRIES = 4


@dataclass(frozen=True)
class Tile:
    example: int
    rows: slice
    columns: slice
    scale: Points
    offset: Points
    """A point of the example is at `point * scale + offset` in the tile. A negative scale mirrors."""
    patches: list[Points]
    """The corners of each copy, in the tile."""
    boxes: Points
    """What is aimed at, in the sheet."""
    labels: list[int]
    """Indices into the brief's."""
    targets: list[int]
    """Indices into the sheets'."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.columns.stop - self.columns.start, self.rows.stop - self.rows.start


@dataclass(frozen=True)
class _Crop:
    example: int
    scale: Points
    centre: Points
    size: Points


class Sheets:
    def __init__(self, brief: Brief, sizes: Callable[[Size], tuple[Size, Size]]) -> None:
        """`sizes` gives what the detector scales a picture to, and pads it to."""
        self._brief, self._labels = brief, {label: index for index, label in enumerate(brief.labels)}
        frames = np.array([(example.width, example.height) for example in brief.examples])
        scaled, padded = np.array([sizes((height, width)) for width, height in frames.tolist()]).transpose(1, 0, 2)
        self.scales: Points = scaled[:, ::-1] / frames
        self.size: Size = int(padded[:, 0].max()), int(padded[:, 1].max())
        self.targets = [(index, row) for index, example in enumerate(brief.examples) for row in as_rows(example.boxes)]
        heights = np.array([(row[3] - row[1]) / brief.examples[index].height for index, row in self.targets])
        self._worths = np.minimum(heights / FULL_WORTH, 1) ** 2
        self._firsts = np.cumsum([0, *(len(example.boxes) for example in brief.examples)])

    def lay(self, priorities: Points, rng: Generator) -> list[Tile]:
        """`priorities` says how often to draw each of `targets` for a local patch."""
        height, width = self.size
        if self._brief.method == "local":
            shares = (priorities * self._worths).cumsum() / (priorities * self._worths).sum()
            return self._packed(0, 0, width, height, lambda: self._crop(shares, rng), rng)
        index = int(rng.integers(len(self._brief.examples)))
        frame = np.array([self._brief.examples[index].width, self._brief.examples[index].height])
        crop = _Crop(index, self._scale(index, SCENE_ZOOM, rng), frame / 2, frame)
        return [self._tile(crop, 0, 0, width, height, rng)]

    def _packed(
        self, left: int, top: int, width: int, height: int, draw: Callable[[], _Crop], rng: Generator
    ) -> list[Tile]:
        """Puts a crop in the corner and fills what is left. A crop grows over any space in which no other fits."""
        crops = (draw() for _ in range(TRIES if min(width, height) >= 32 else 0))
        if not (crop := next((each for each in crops if (each.size <= (width, height)).all()), None)):
            return []
        across, down = map(math.ceil, crop.size)
        beside = self._packed(left + across, top, width - across, height, draw, rng)
        across = across if beside else width
        below = self._packed(left, top + down, across, height - down, draw, rng)
        return [self._tile(crop, left, top, across, down if below else height, rng), *beside, *below]

    def _crop(self, shares: Points, rng: Generator) -> _Crop:
        index, box = self.targets[shares[:-1].searchsorted(rng.uniform())]
        scale, extent = self._scale(index, SCENE_ZOOM if self._brief.one_scene else ZOOM, rng), box[2:] - box[:2]
        scale = scale * min(1, (self.size[::-1] / (extent * abs(scale))).min())
        size = np.minimum((extent + 2 * MARGIN * math.hypot(*extent)) * abs(scale) + 16, self.size[::-1])
        return _Crop(index, scale, box[:2] + extent / 2, size)

    def _scale(self, index: int, zoom: float, rng: Generator) -> Points:
        scale: Points = self.scales[index] * zoom ** rng.uniform(-1, 1)
        return scale if self._brief.one_scene else scale * np.array([rng.choice([-1, 1]), 1])

    def _tile(self, crop: _Crop, left: int, top: int, width: int, height: int, rng: Generator) -> Tile:
        brief, example, size = self._brief, self._brief.examples[crop.example], np.array([width, height])
        # By up to a cell of the network's coarsest grid, so that the patch depends on no alignment with it.
        offset = size / 2 - crop.centre * crop.scale + rng.uniform(-8, 8, 2)
        rows, frame = as_rows(example.boxes), (example.width, example.height)
        ends = rows.reshape(-1, 2, 2) * crop.scale + offset
        whole = np.hstack([ends.min(axis=1), ends.max(axis=1)])
        shown = whole.clip(0, np.tile(size, 2))
        sight = np.prod(shown[:, 2:] - shown[:, :2], axis=1) / np.prod(whole[:, 2:] - whole[:, :2], axis=1)
        if brief.method == "local":
            placed = [on_target(row, brief.side, brief.variation, rng) for row in rows[sight > 0]]
        else:
            clear = in_the_clear(frame, rows, brief.side, brief.variation, rng)
            placed = [] if clear is None else [clear]
        # The picture is mirrored and the patch is not.
        order = [1, 0, 3, 2] if crop.scale[0] < 0 else [0, 1, 2, 3]
        aimed = [
            index
            for index, box in enumerate(example.boxes)
            if sight[index] >= IN_SIGHT and not box.crowd and box.label in self._labels
        ]
        return Tile(
            crop.example,
            slice(top, top + height),
            slice(left, left + width),
            crop.scale,
            offset,
            [corners[order] * crop.scale + offset for corners in placed],
            shown[aimed] + (left, top) * 2,
            [self._labels[example.boxes[index].label] for index in aimed],
            [self._firsts[crop.example] + index for index in aimed],
        )
