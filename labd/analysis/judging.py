"""Holds a piece of stored scorings against the true boxes of their frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from labd.analysis.matching import Found, Matches, Truth, match
from labd.core.plans import ON_THE_RIG
from labd.core.truth import TrueBox
from labd.store.scenes import EVERY_STEP
from labd.store.selection import Detector, Passes, Runs

NEEDS = {"run", "kind", "step", "reference", "camera"}
"""The columns by which a frame's truth is looked up."""


class Vocabulary(dict[str, int]):
    """Gives each class one code, whichever detector or label file names it."""

    def __missing__(self, label: str) -> int:
        self[label] = len(self)
        return self[label]

    def of_boxes(self, passes: Passes) -> NDArray[np.int64]:
        tables = {
            each.id: [self[label] for label in each.labels] for each in {d.id: d for d in passes.detectors}.values()
        }
        starts = dict(zip(tables, np.cumsum([0, *map(len, tables.values())]), strict=False))
        first = np.array([starts[each.id] for each in passes.detectors], np.int64)[passes.which]
        codes = np.array([code for table in tables.values() for code in table], np.int64)
        return codes[first[passes.owner] + passes.boxes[:, 5].astype(np.int64)]

    def names(self, codes: NDArray[Any]) -> pa.DictionaryArray:
        return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(list(self), pa.string()))


def reportable(detector: Detector) -> list[str]:
    """An object of any other class was not looked for, so it was not missed."""
    return list(detector.settings.get("classes") or detector.labels)


@dataclass(frozen=True)
class Judged:
    matches: Matches
    truth: Truth
    names: pa.Array
    """For each row of `truth`."""
    has_truth: NDArray[np.bool_]
    """For each pass."""


def judge(
    passes: Passes,
    runs: Runs,
    truths: dict[tuple[int, int, str], list[TrueBox]],
    vocabulary: Vocabulary,
    threshold: float,
    iou: float,
) -> Judged:
    ignored = {run["run"]: set((run["truth"] or {}).get("ignore", ())) for run in runs}
    cells = zip(
        passes.which.tolist(),
        *(passes.rows[name].to_pylist() for name in ("kind", "step", "reference", "camera")),
        strict=True,
    )
    # Thousands of frames share one list of boxes, so each list is prepared once.
    lists: dict[tuple[int, int, str], int] = {}
    keys = (
        (which, reference if kind in ON_THE_RIG else step, camera or "")
        for which, kind, step, reference, camera in cells
    )
    used = np.array([lists.setdefault(key, len(lists)) for key in keys], np.int64)
    looked_for = [set(reportable(each)) - ignored[each.run] for each in passes.detectors]
    found_lists = [
        truths.get((run, scope, camera), truths.get((run, EVERY_STEP, camera)))
        for run, scope, camera in ((passes.detectors[which].run, scope, camera) for which, scope, camera in lists)
    ]
    kept = [
        [box for box in own or [] if box.label in looked_for[key[0]]]
        for key, own in zip(lists, found_lists, strict=True)
    ]
    flat = [box for own in kept for box in own]

    sizes = np.array(list(map(len, kept)), np.int64)
    frame = np.repeat(np.arange(len(used)), sizes[used])
    rows = (np.cumsum(sizes) - sizes)[used][frame] + np.arange(len(frame)) - np.searchsorted(frame, frame)
    truth = Truth(
        frame,
        np.array([vocabulary[box.label] for box in flat], np.int64)[rows],
        np.array([(box.x1, box.y1, box.x2, box.y2) for box in flat], float).reshape(-1, 4)[rows],
        np.array([box.crowd for box in flat], bool)[rows],
    )
    labels = vocabulary.of_boxes(passes)
    counted = np.array([[label in wanted for label in vocabulary] for wanted in looked_for], bool).reshape(
        -1, len(vocabulary)
    )
    own = np.flatnonzero(passes.boxes[:, 4] >= threshold)
    own = own[counted[passes.which[passes.owner[own]], labels[own]]]
    found = Found(passes.owner[own], labels[own], passes.boxes[own, 4], passes.boxes[own, :4])
    names = pa.array([box.name for box in flat], pa.string()).take(rows)
    has_truth = np.array([own is not None for own in found_lists], bool)[used]
    return Judged(match(found, truth, len(used), threshold, iou), truth, names, has_truth)
