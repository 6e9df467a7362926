"""COCO's mean average precision, for many groups of frames at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labd.analysis.overlap import Reals

Whole = NDArray[np.integer[Any]]

# Made as pycocotools makes them: their rounding decides on which side a recall of exactly 0.35 falls.
IOUS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_ONE = 2**36


@dataclass(frozen=True)
class Record:
    """All that mAP needs to know about a chunk of frames. Boxes are in order of frame, class and falling confidence."""

    frames: int
    frame: Whole
    label: Whole
    confidence: NDArray[np.floating[Any]]
    hit: NDArray[np.uint16]
    """Bit i is set where the box found an object at `IOUS[i]`."""
    counted: NDArray[np.uint16]
    """Bit i is set where the box is a hit or a false alarm at `IOUS[i]`, rather than excused by a crowd."""
    true_frame: Whole
    true_label: Whole


@dataclass(frozen=True)
class Pooled:
    """One value per group; NaN where it has no true object."""

    map50: Reals
    map: Reals
    cells: Whole
    """The sorted `cell_of` values of each group and class that has a true object."""
    cell_ap50: Reals
    cell_ap: Reals

    def select_class_precision(self, group: Whole, label: Whole) -> tuple[Reals, Reals]:
        """Return the AP at IoU 0.5 and over all IoUs of each `label` in its `group`; NaN where it has no object."""
        cells = cell_of(group, label)
        index = np.where(np.isin(cells, self.cells), np.searchsorted(self.cells, cells), -1)
        return np.append(self.cell_ap50, np.nan)[index], np.append(self.cell_ap, np.nan)[index]


def pooled(records: Sequence[Record], group: ArrayLike, groups: int) -> Pooled:
    """mAP of each group's frames taken as one data set.

    `group` has a number below `groups` for every frame of every record, in order; -1 leaves a frame out.
    """
    group = np.asarray(group, np.int64)
    starts = np.cumsum([0, *(record.frames for record in records)])
    if group.shape != (starts[-1],) or not np.all((group >= -1) & (group < groups)):
        raise ValueError(f"give each of the {starts[-1]} frames a group from 0 to {groups - 1}, or -1")
    if not records or not groups:
        return Pooled(np.full(groups, np.nan), np.full(groups, np.nan), np.empty(0, np.int64), np.empty(0), np.empty(0))
    per_record = np.split(group, starts[1:-1])
    box_group = np.concatenate([own[record.frame] for own, record in zip(per_record, records, strict=True)])
    true_group = np.concatenate([own[record.true_frame] for own, record in zip(per_record, records, strict=True)])
    label, true_label, confidence, hit, counted = (
        np.concatenate([getattr(record, column) for record in records])
        for column in ("label", "true_label", "confidence", "hit", "counted")
    )
    kept = true_group >= 0
    order = np.lexsort((-confidence, cell_of(box_group, label)))
    cell, true_cell = cell_of(box_group, label)[order], cell_of(true_group, true_label)[kept]
    return mean_precision(cell, hit[order], counted[order], true_cell, groups)


def cell_of(group: Whole, label: Whole) -> Whole:
    """One number for a class in a frame, or in a group of frames."""
    return np.asarray(group.astype(np.int64) << 32 | label.astype(np.int64))


def rank_in_run(keys: Whole) -> Whole:
    """0, 1, 2, ... along each run of equal keys."""
    place = np.arange(len(keys))
    return place - np.maximum.accumulate(np.where(np.diff(keys, prepend=keys[:1]) != 0, place, 0))


def mean_precision(
    cell: Whole, hit: NDArray[np.uint16], counted: NDArray[np.uint16], true_cell: Whole, groups: int
) -> Pooled:
    """Boxes are in order of cell and falling confidence. A cell with no true object has no say."""
    cells, objects = np.unique(true_cell, return_counts=True)
    scored = np.isin(cell, cells)
    curve, hit, counted = np.searchsorted(cells, cell[scored]), hit[scored], counted[scored]
    first = np.searchsorted(curve, np.arange(len(cells)))
    areas = [_areas(curve, first, objects, hit >> bit & 1 == 1, counted >> bit & 1) for bit in range(len(IOUS))]
    classes = np.bincount(cells >> 32, minlength=groups)
    divisor = np.where(classes > 0, classes, np.nan)
    cell_ap50 = areas[0]
    cell_ap = np.mean(areas, axis=0)
    map50 = np.bincount(cells >> 32, cell_ap50, groups) / divisor
    return Pooled(map50, np.bincount(cells >> 32, cell_ap, groups) / divisor, cells, cell_ap50, cell_ap)


def _areas(curve: Whole, first: Whole, objects: Whole, hit: NDArray[np.bool_], counted: Whole) -> Reals:
    """The area under each precision-recall curve. Precision peaks only at hits, so only they are looked at."""
    at = np.flatnonzero(hit)
    own = curve[at]
    hits = rank_in_run(own) + 1
    before = np.concatenate([[0], np.cumsum(counted, dtype=np.int64)])
    precision = hits * _ONE // (before[at + 1] - before[first[own]])
    # In fixed point, with each curve lifted above the next, one running maximum serves them all.
    lift = (len(objects) - own) * (2 * _ONE)
    envelope = np.maximum.accumulate((precision + lift)[::-1])[::-1] - lift
    reached = np.searchsorted(_RECALLS, hits / objects[own], "right")
    points = np.where(hits == 1, reached, np.diff(reached, prepend=0))
    return np.bincount(own, envelope / _ONE * points, len(objects)) / len(_RECALLS)
