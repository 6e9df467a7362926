"""Which box found which object, by COCO's rules, for thousands of frames at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labd.analysis.overlap import Reals, overlap
from labd.analysis.precision import IOUS, Pooled, Record, Whole, cell_of, mean_precision, pooled, rank_in_run
from labd.core.errors import InvalidError

__all__ = ["IOU", "THRESHOLD", "Found", "Matches", "Pooled", "Record", "Truth", "match", "pooled"]

THRESHOLD = 0.25
IOU = 0.5
MOST_BOXES = 100
"""Of one class in one frame, for mAP: COCO's maxDets."""


@dataclass(frozen=True)
class Found:
    """A detector's boxes, in any order. Frames count from 0; labels are codes from 0, shared with `Truth`."""

    frame: Whole
    label: Whole
    confidence: NDArray[np.floating[Any]]
    boxes: NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Truth:
    frame: Whole
    label: Whole
    boxes: NDArray[np.floating[Any]]
    crowd: NDArray[np.bool_]


@dataclass(frozen=True)
class Matches:
    confidence: Reals
    """Per row of the truth: 0 if missed, and NaN for a crowd, which is no object."""
    iou: Reals
    """Per row of the truth: NaN if missed."""
    boxes: Whole
    """Per frame, like the two below."""
    map50: Reals
    map: Reals
    record: Record


@dataclass(frozen=True)
class _Pairs:
    box: Whole
    true: Whole
    iou: Reals

    def take(self, rows: Whole | NDArray[np.bool_]) -> _Pairs:
        return _Pairs(self.box[rows], self.true[rows], self.iou[rows])


def match(found: Found, truth: Truth, frames: int, threshold: float = THRESHOLD, iou: float = IOU) -> Matches:
    """`iou` decides the objects' confidence; mAP has its own."""
    if not (0 <= threshold <= 1 and 0 < iou <= 1):
        raise InvalidError(f"threshold {threshold:g}, iou {iou:g}: both go from 0 to 1, and iou must be above 0")
    # As a Python float the threshold takes the array's precision, so a float32 0.7 is not under 0.7.
    rows = np.flatnonzero(found.confidence >= float(threshold))
    rows = rows[np.lexsort((-found.confidence[rows], cell_of(found.frame[rows], found.label[rows])))]
    frame, label, confidence = found.frame[rows], found.label[rows], found.confidence[rows]
    for numbers, codes in ((frame, label), (truth.frame, truth.label)):
        if np.any((numbers < 0) | (numbers >= frames) | (codes < 0)):
            raise ValueError(f"frames must be numbered from 0 to {frames - 1}, and labels from 0")
    cell, true_cell, crowd = cell_of(frame, label), cell_of(truth.frame, truth.label), truth.crowd.astype(bool)

    levels = np.append(IOUS, min(iou, 1 - 1e-10))
    pairs = _pairs(cell, found.boxes[rows].astype(float), true_cell, truth.boxes.astype(float), crowd)
    pairs = pairs.take(pairs.iou >= levels.min())
    crowded, pairs = pairs.take(crowd[pairs.true]), pairs.take(~crowd[pairs.true])
    won = _greedy(pairs, cell, len(crowd), levels)

    chosen = pairs.take(won[:, -1])
    object_confidence, object_iou = np.where(crowd, np.nan, 0.0), np.full(len(crowd), np.nan)
    object_confidence[chosen.true], object_iou[chosen.true] = confidence[chosen.box], chosen.iou

    hit = _bits(pairs.box, won[:, :-1], len(rows))
    counted = hit | ~_bits(crowded.box, crowded.iou[:, None] >= IOUS, len(rows))
    top = rank_in_run(cell) < MOST_BOXES
    each = mean_precision(cell[top], hit[top], counted[top], true_cell[~crowd], frames)
    record = Record(
        frames=frames,
        frame=frame[top].astype(np.int32),
        label=label[top].astype(np.int32),
        confidence=confidence[top],
        hit=hit[top],
        counted=counted[top],
        true_frame=truth.frame[~crowd].astype(np.int32),
        true_label=truth.label[~crowd].astype(np.int32),
    )
    return Matches(object_confidence, object_iou, np.bincount(frame, minlength=frames), each.map50, each.map, record)


def _pairs(cell: Whole, boxes: Reals, true_cell: Whole, true_boxes: Reals, crowd: NDArray[np.bool_]) -> _Pairs:
    """Every box with every true box of its frame and class."""
    order = np.argsort(true_cell, kind="stable")
    first, last = np.searchsorted(true_cell[order], cell), np.searchsorted(true_cell[order], cell, "right")
    box = np.repeat(np.arange(len(cell)), last - first)
    true = order[first[box] + rank_in_run(box)]
    return _Pairs(box, true, overlap(boxes[box], true_boxes[true], crowd[true]))


def _greedy(pairs: _Pairs, cell: Whole, objects: int, levels: Reals) -> NDArray[np.bool_]:
    """Whether each pair is a match, at each level of IoU.

    Boxes choose in order of confidence, each the free object that it overlaps most (of equals, the last listed).
    Cells do not compete, so the best box of every cell chooses in the first turn, the second best in the next.
    """
    boxes, box_of_pair = np.unique(pairs.box, return_inverse=True)
    turn = rank_in_run(cell[boxes])[box_of_pair]
    order = np.lexsort((-pairs.true, -pairs.iou, pairs.box, turn))
    won = np.zeros((len(order), len(levels)), bool)
    taken = np.zeros((objects, len(levels)), bool)
    for rows in np.split(order, np.flatnonzero(np.diff(turn[order])) + 1):
        now = pairs.take(rows)
        free = (now.iou[:, None] >= levels) & ~taken[now.true]
        earlier: Whole = np.cumsum(free, axis=0) - free
        won[rows] = free & (earlier == earlier[np.arange(len(rows)) - rank_in_run(now.box)])
        taken[now.true] |= won[rows]
    return won


def _bits(box: Whole, flags: NDArray[np.bool_], boxes: int) -> NDArray[np.uint16]:
    bits = np.zeros(boxes, np.uint16)
    np.bitwise_or.at(bits, box, flags @ (1 << np.arange(len(IOUS))).astype(np.uint16))
    return bits
