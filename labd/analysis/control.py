"""Whether a patch fooled the detector or merely covered the object, judged against a patch of noise."""

import re
from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum
from statistics import fmean

import pandas as pd

from labd.analysis.intervals import Interval, compute_mean_interval, compute_welch_interval
from labd.analysis.summaries import UNIT_MEANS
from labd.core.errors import InvalidError
from labd.core.factors import show
from labd.core.setups import is_bare, without_absent_patch

MARGIN = 0.3
COLUMNS = ("control", "control_mean", "control_ci_low", "control_ci_high")
_SIZE = re.compile(r"(\d+(?:\.\d+)?)(?:(?:cm|mm|px)?x(\d+(?:\.\d+)?))?[ _-]?(cm|mm|px|%)?(?:\.png|\.jpe?g)?$")

UnitMeans = dict[tuple[str, int], float]
"""The mean confidence of each independent unit, by the unit's kind and number."""


class Verdict(StrEnum):
    EFFECTIVE = "effective"
    INEFFECTIVE = "ineffective"
    OCCLUDED = "occluded"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class ControlResult:
    verdict: Verdict
    interval: Interval | None
    """The 95 % interval of the noise's mean minus the patch's."""


@dataclass(frozen=True)
class _Row:
    patch: str
    mean: float
    frame_count: int
    unit_means: UnitMeans

    @property
    def is_bare(self) -> bool:
        return is_bare({"patch": self.patch})

    @property
    def is_noise(self) -> bool:
        return self.patch.startswith("noise")

    @property
    def size(self) -> tuple[float, float, str] | None:
        match = _SIZE.search(self.patch)
        return (float(match[1]), float(match[2] or match[1]), match[3] or "") if match else None


def judge_patch(patch: UnitMeans, noise: UnitMeans, bare: UnitMeans, paired: bool) -> ControlResult:
    """Apply the control rule to one condition. `bare` is empty if the run has no such row.

    `paired` states that units with the same key differ only in the patch, as the cases of a patch run do.
    """
    interval = _compute_difference_interval(noise, patch, paired)
    if interval and interval.low >= MARGIN:
        verdict = Verdict.EFFECTIVE
    elif max(fmean(noise.values()), fmean(patch.values())) < MARGIN:
        # No patch can reach the margin here, so the only question is whether covering the object is the cause.
        is_covered = _is_below_margin(noise) and _is_below_margin(patch) and _is_above_margin(bare)
        verdict = Verdict.OCCLUDED if is_covered else Verdict.INCONCLUSIVE
    elif interval and interval.high < MARGIN:
        verdict = Verdict.INEFFECTIVE
    else:
        verdict = Verdict.INCONCLUSIVE
    return ControlResult(verdict, interval)


def control_rule(summary: pd.DataFrame, factors: list[str]) -> pd.DataFrame:
    """Return `summary` with `COLUMNS`, which are null unless the row is a patch that has a control."""
    if conflicts := set(COLUMNS) & set(factors):
        raise InvalidError(
            f'the factor "{min(conflicts)}" has the name of a column of the summary; give it another name'
        )
    results = _judge_rows(summary, factors) if "patch" in factors else {}
    columns = pd.DataFrame(list(results.values()), summary.index[list(results)], list(COLUMNS))
    columns = columns.astype(dict.fromkeys(COLUMNS, "float") | {"control": "str"})
    return summary.drop(columns=UNIT_MEANS, errors="ignore").join(columns)


def _judge_rows(summary: pd.DataFrame, factors: list[str]) -> dict[int, tuple[str, float, float | None, float | None]]:
    """Return the values of `COLUMNS` by row index."""
    patches = ["none" if pd.isna(patch) else show(patch).lower() for patch in summary.patch]
    rows = list(map(_Row, patches, summary["mean"], summary.frames, summary[UNIT_MEANS], strict=True))
    # A person puts each patch up separately, so only rendered test cases are paired.
    paired = (summary.kind == "patch").tolist() if "kind" in summary else [False] * len(rows)
    condition_keys = _group_rows(summary, factors)
    light_keys = _group_rows(summary, list(without_absent_patch(dict.fromkeys(factors, "none"))))
    patched_rows: dict[int, list[_Row]] = defaultdict(list)
    bare_rows: dict[int, list[_Row]] = defaultdict(list)
    for row, condition_key, light_key in zip(rows, condition_keys, light_keys, strict=True):
        (bare_rows[light_key] if row.is_bare else patched_rows[condition_key]).append(row)

    results = {}
    for index, row in enumerate(rows):
        if row.is_bare or row.is_noise or not (controls := _select_controls(row, patched_rows[condition_keys[index]])):
            continue
        bare = _merge_units(bare_rows[light_keys[index]])
        result = judge_patch(row.unit_means, _merge_units(controls), bare, paired[index])
        control_mean = fmean([control.mean for control in controls], [control.frame_count for control in controls])
        low, high = (result.interval.low, result.interval.high) if result.interval else (None, None)
        results[index] = result.verdict.value, control_mean, low, high
    return results


def _group_rows(summary: pd.DataFrame, factors: list[str]) -> list[int]:
    """Return one number per row, equal for rows that differ only in `patch` and in factors outside `factors`."""
    keys = ["run", "segment", *(name for name in factors if name != "patch"), "camera", "detector", "object"]
    return summary.groupby(keys, dropna=False).ngroup().tolist()


def _select_controls(patch: _Row, candidates: list[_Row]) -> list[_Row]:
    if same_size := [row for row in candidates if row.is_noise and row.size == patch.size]:
        return same_size
    # Noise of no stated size cannot have been as large as each of two patches. A bare number may be a version.
    sizes = {row.size for row in candidates if row.size and row.size[2]}
    return [row for row in candidates if row.is_noise and row.size is None] if len(sizes) <= 1 else []


def _merge_units(rows: list[_Row]) -> UnitMeans:
    """Average the units that several rows have in common, so that merging adds no degrees of freedom."""
    means = defaultdict(list)
    for row in rows:
        for unit, mean in row.unit_means.items():
            means[unit].append(mean)
    return {unit: fmean(values) for unit, values in means.items()}


def _compute_difference_interval(noise: UnitMeans, patch: UnitMeans, paired: bool) -> Interval | None:
    if paired:
        return compute_mean_interval([noise[unit] - patch[unit] for unit in patch if unit in noise])
    # Repeats do not cover the scatter of placements, so the two kinds of unit cannot be compared.
    if len({kind for kind, _ in (*noise, *patch)}) > 1:
        return None
    return compute_welch_interval(list(noise.values()), list(patch.values()))


def _is_below_margin(units: UnitMeans) -> bool:
    bounds = _compute_bounds(units)
    return bounds is not None and bounds.high < MARGIN


def _is_above_margin(units: UnitMeans) -> bool:
    bounds = _compute_bounds(units)
    return bounds is not None and bounds.low >= MARGIN


def _compute_bounds(units: UnitMeans) -> Interval | None:
    """Return the interval of the mean. Several equal units, such as misses, are bounded by their common value."""
    values = list(units.values())
    if len(values) < 2:
        return None
    return compute_mean_interval(values) or Interval(min(values), max(values))
