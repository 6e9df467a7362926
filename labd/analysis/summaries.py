"""Each object's confidence per condition, with an interval that does not take frames for independent."""

import numpy as np
import pandas as pd

from labd.analysis.intervals import CONFIDENCE_LEVEL, compute_half_width
from labd.core.classes import folded
from labd.core.errors import InvalidError
from labd.core.setups import is_bare

UNIT_MEANS = "_unit_means"
"""The column that passes each row's unit means to the control rule. It exists only if `patch` is a factor."""
_OF_THE_RUN = ["rig", "run", "name", "kind", "simulated"]
_OF_THE_OBJECT = ["camera", "detector", "object", "label"]


def per_trial(objects: pd.DataFrame, factors: list[str]) -> pd.DataFrame:
    """Sums over any part of the `objects` table. The parts' rows, concatenated, are what `summarise` takes."""
    keys = [*_keys(objects, factors), "trial", "repeat", "placement"]
    confidence = objects.confidence.astype(float)
    if confidence.isna().any():
        raise ValueError("some objects have no confidence: leave out crowds and frames that are not scored")
    rows = objects[keys].assign(confidence=confidence, detected=confidence > 0)
    sums = rows.groupby(keys, dropna=False, sort=False).agg(
        frames=("confidence", "size"),
        _total=("confidence", "sum"),
        _detected=("detected", "sum"),
        _squares=("confidence", "var"),
    )
    # Squares about the part's own mean: a plain sum of squares would lose a small spread to rounding.
    sums["_squares"] = sums["_squares"].fillna(0) * (sums.frames - 1)
    return sums.rename(columns={"frames": "_frames"}).reset_index()


def summarise(trials: pd.DataFrame, factors: list[str], level: float = CONFIDENCE_LEVEL) -> pd.DataFrame:
    """One row per run, segment, condition, camera, detector and object, from `per_trial`'s rows or from `objects`."""
    if not 0 < level < 1:
        raise InvalidError(f"an interval's level is between 0 and 1, such as 0.95, not {level:g}")
    if "confidence" in trials:
        trials = per_trial(trials, factors)
    trials = trials.reset_index(drop=True)
    if "target" in factors:
        trials = trials[_targeted(trials, factors)]
    keys = _keys(trials, factors)
    row = trials.groupby(keys, dropna=False).ngroup().to_numpy()
    frames, total = trials["_frames"].groupby(row).sum(), trials["_total"].groupby(row).sum()
    mean = total / frames
    between = trials["_frames"] * (trials["_total"] / trials["_frames"] - mean.to_numpy()[row]) ** 2
    variance = (trials["_squares"] + between).groupby(row).sum() / (frames - 1).where(frames > 1)

    placed = trials.placement.groupby(row).nunique() > 1
    unit = np.where(placed.to_numpy()[row], trials["placement"], trials["repeat"])
    sums = trials[["_total", "_frames"]].groupby([row, unit], dropna=False).sum()
    unit_means = sums["_total"] / sums["_frames"]
    means = unit_means.groupby(level=0)
    half_width = compute_half_width(means.sem(), means.size() - 1, level)
    unit_kinds = placed.map({True: "placement", False: "repeat"}).astype("str")
    numbers = {
        "frames": frames,
        "mean": mean,
        "std": variance**0.5,
        "detection_rate": trials["_detected"].groupby(row).sum() / frames,
        "units": means.size(),
        "unit": unit_kinds,
        "ci_low": means.mean() - half_width,
        "ci_high": means.mean() + half_width,
    }
    if "patch" in factors:
        numbers[UNIT_MEANS] = _collect_unit_means(unit_means, unit_kinds.tolist())
    if taken := [name for name in factors if name in numbers]:
        raise InvalidError(f'the factor "{taken[0]}" has the name of a column of the summary; give it another name')
    return trials[keys].iloc[np.unique(row, return_index=True)[1]].reset_index(drop=True).assign(**numbers)


def _collect_unit_means(unit_means: pd.Series[float], unit_kinds: list[str]) -> pd.Series:
    """Return a dictionary of unit means for each row. `unit_means` is indexed by row and unit number."""
    collected: list[dict[tuple[str, int], float]] = [{} for _ in unit_kinds]
    for (row, unit), mean in zip(unit_means.index, unit_means, strict=True):
        collected[row][unit_kinds[row], unit] = mean
    return pd.Series(collected, dtype=object)


def _keys(table: pd.DataFrame, factors: list[str]) -> list[str]:
    return [*(name for name in _OF_THE_RUN if name in table), "segment", *factors, *_OF_THE_OBJECT]


def _targeted(trials: pd.DataFrame, factors: list[str]) -> pd.Series[bool]:
    """All rows of a condition with no target. Otherwise, per camera, the object of that name, or else of that class."""
    targets = {typed: folded(typed) for typed in trials.target.dropna().unique() if not is_bare({"target": typed})}
    target = trials.target.astype(object).map(targets)
    named, classed = (
        trials[column].astype(object).map({text: folded(text) for text in trials[column].dropna().unique()}) == target
        for column in ("object", "label")
    )
    condition = trials.groupby(["run", *factors], dropna=False).ngroup()
    has_name = named.groupby([condition, trials.camera], dropna=False).transform("any")
    kept = target.isna() | named | (classed & ~has_name)
    # A target that names nothing, as in a run that has no scene yet, hides nothing.
    return kept | ~kept.groupby(condition).transform("any")
