"""A patch run's score, from its tables, and the sentences that state it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from labd.analysis.control import UnitMeans, judge_patch
from labd.analysis.overlap import overlap
from labd.core.plans.patch import BARE, NOISE, TRAINED

_CORNERS = ["x1", "y1", "x2", "y2"]


def compute_patch_score(
    objects: pd.DataFrame, detections: pd.DataFrame, summaries: pd.DataFrame, patch_count: int
) -> dict[str, Any]:
    """Return the score, as plain JSON, from one detector's rows of three tables. `summaries` is grouped by `patch`.

    Each test case takes `patch_count` consecutive steps, and is one unit of the control rule's interval.
    """
    threshold = float(summaries.threshold.iloc[0])
    boxes = detections[detections.confidence >= np.float32(threshold)]
    objects = objects.assign(case=(objects.step - 1) // patch_count, untouched=_find_untouched(objects, boxes))
    unit_means: dict[str, UnitMeans] = {}
    case_means = objects.groupby(["patch", "case"]).confidence.mean()
    for (patch, case), mean in zip(case_means.index, case_means, strict=True):
        unit_means.setdefault(patch, {})["repeat", case] = mean
    control = None
    if TRAINED in unit_means and NOISE in unit_means:
        control = judge_patch(unit_means[TRAINED], unit_means[NOISE], unit_means.get(BARE, {}), paired=True)
    interval = control.interval if control else None
    return {
        "confidence": _average_by_patch(objects, "confidence"),
        "untouched": _average_by_patch(objects, "untouched"),
        "map50": _average_by_patch(summaries.drop_duplicates(["patch", "camera"]), "map50"),
        "control": control.verdict.value if control else None,
        "control_ci_low": round(interval.low, 4) if interval else None,
        "control_ci_high": round(interval.high, 4) if interval else None,
        "cases": int(objects["case"].nunique()),
        "objects": int((objects.patch == BARE).sum()),
        "threshold": threshold,
        "iou_threshold": float(summaries.iou_threshold.iloc[0]),
    }


def format_headline(method: str, score: Mapping[str, Any]) -> str:
    """Return the run's last message."""
    if method == "local":
        measure = f"mean confidence is {_format_comparison(score['confidence'], '.2f')}"
    else:
        measure = f"mAP at IoU 0.5 is {_format_comparison(score['map50'], '.2f')}"
    untouched = (
        f"the share of targets that no box of their class touches is {_format_comparison(score['untouched'], '.0%')}"
    )
    conclusion = format_verdict(score) if method == "local" else _format_case_count(score)
    return f"simulated, on unseen {score['unseen']}: {measure}; {untouched}; {conclusion}"


def format_verdict(score: Mapping[str, Any]) -> str:
    """Return the control rule's verdict with the evidence for it."""
    evidence = f"no interval from {_format_case_count(score)}"
    if score["control_ci_low"] is not None:
        interval = f"{score['control_ci_low']:.2f} to {score['control_ci_high']:.2f}"
        evidence = f"noise minus patch: {interval}, 95% interval over {_format_case_count(score)}"
    return f"by the control rule it is {score['control']} ({evidence})"


def _find_untouched(objects: pd.DataFrame, boxes: pd.DataFrame) -> np.ndarray:
    """Return for each row of `objects` whether no box of its class in its frame overlaps it."""
    pairs = objects[["frame", "label", *_CORNERS]].assign(row_index=np.arange(len(objects)))
    pairs = pairs.merge(boxes[["frame", "label", *_CORNERS]], on=["frame", "label"], suffixes=("", "_box"))
    ious = overlap(pairs[[f"{name}_box" for name in _CORNERS]].to_numpy(float), pairs[_CORNERS].to_numpy(float))
    return ~np.isin(np.arange(len(objects)), pairs.row_index[ious > 0])


def _average_by_patch(rows: pd.DataFrame, column: str) -> dict[str, float]:
    return {str(patch): round(float(mean), 4) for patch, mean in rows.groupby("patch")[column].mean().items()}


def _format_comparison(values: Mapping[str, float], format_spec: str) -> str:
    trained, noise, bare = (format(values[patch], format_spec) for patch in (TRAINED, NOISE, BARE))
    return f"{trained} with the patch, {noise} with noise and {bare} with neither"


def _format_case_count(score: Mapping[str, Any]) -> str:
    return "1 test case" if score["cases"] == 1 else f"{score['cases']} test cases"
