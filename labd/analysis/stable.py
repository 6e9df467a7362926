"""A scene's objects from what a detector sees, frame after frame, in a still picture."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd

from labd.analysis.matching import IOU, THRESHOLD
from labd.analysis.overlap import Reals, overlap
from labd.analysis.precision import Whole
from labd.core.errors import InvalidError
from labd.core.truth import TrueBox

SAME_OBJECT_IOU = 0.7


def stable_objects(
    detections: pd.DataFrame, frames: int, threshold: float = THRESHOLD, share: float = 0.8
) -> list[TrueBox]:
    """From one camera and detector, left to right. `frames` counts those without a detection too."""
    if not 0 < share <= 1:
        raise InvalidError(f"the share of frames is above 0 and at most 1, such as 0.8, not {share:g}")
    if detections.frame.nunique() > frames:
        raise ValueError(f"these detections come from more than {frames} frames")
    sure = detections[detections.confidence >= threshold].sort_values("confidence", ascending=False, kind="stable")
    candidates = []
    for label, rows in sure.groupby("label"):
        boxes = rows[["x1", "y1", "x2", "y2"]].to_numpy(float)
        for seen in _sightings(boxes, rows.frame.to_numpy(), share * frames - 1e-9):
            candidates.append((rows.confidence.iloc[seen].sum(), str(label), np.median(boxes[seen], axis=0)))
    kept: list[tuple[str, Reals]] = []
    for _, label, box in sorted(candidates, key=lambda candidate: -candidate[0]):
        if all(overlap(box, other) < SAME_OBJECT_IOU for _, other in kept):
            kept.append((label, box))
    return sorted((TrueBox(label, *box.tolist()) for label, box in kept), key=_left_to_right)


def _sightings(boxes: Reals, frame: Whole, fewest: float) -> Iterator[Whole]:
    """The rows of each object that is seen often enough, one to a frame. `boxes` has the most confident first."""
    free = np.arange(len(boxes))
    while len(free) and len(free) >= fewest:
        centre = boxes[free[0]]
        for _ in range(3):  # The most confident box may be an odd one, so move to the middle of its like.
            ious = overlap(boxes[free], centre)
            near = free[np.argsort(-ious, kind="stable")[: max(1, np.count_nonzero(ious >= IOU))]]
            seen = near[np.unique(frame[near], return_index=True)[1]]
            centre = np.median(boxes[seen], axis=0)
        if len(seen) >= fewest:
            yield seen
        free = np.setdiff1d(free, seen)


def name_objects(boxes: Sequence[TrueBox]) -> list[TrueBox]:
    """In the same order: `cup`, or `cup-1` and `cup-2` from left to right, or `person-crowd`. A given name stays."""
    given = Counter(box.name.casefold() for box in boxes if box.name)
    if twice := [name for name, times in given.items() if times > 1]:
        raise InvalidError(f'two objects are named "{twice[0]}"; give each its own name')
    stems = [f"{box.label}-crowd" if box.crowd else box.label for box in boxes]
    alike, taken, named = Counter(stems), set(given), list(boxes)
    for index in sorted(range(len(boxes)), key=lambda index: _left_to_right(boxes[index])):
        if not boxes[index].name:
            stem = stems[index]
            names = (f"{stem}-{number}" if number else stem for number in count(0 if alike[stem] == 1 else 1))
            name = next(name for name in names if name.casefold() not in taken)
            taken.add(name.casefold())
            named[index] = replace(boxes[index], name=name)
    return named


def _left_to_right(box: TrueBox) -> tuple[float, float]:
    return box.x1 + box.x2, box.y1 + box.y2
