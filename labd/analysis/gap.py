"""The gap between physical and digital results, with an interval that does not take frames for independent."""

import numpy as np
import pandas as pd

from labd.analysis.intervals import CONFIDENCE_LEVEL, compute_half_width

KEYS = ["condition", "segment", "camera", "detector", "measure", "object"]


def gap(physical: pd.DataFrame, digital: pd.DataFrame, level: float = CONFIDENCE_LEVEL) -> pd.DataFrame:
    """Both have `KEYS`, `placement`, `repeat` and a `value` for each frame. Only what is in both is compared."""
    by_placement = digital.groupby([*KEYS, "placement"]).value.agg(digital="mean", variance="var", frames="size")
    trials = physical.groupby([*KEYS, "placement", "repeat"]).value.mean().rename("physical").reset_index()
    trials = trials.join(by_placement, on=[*KEYS, "placement"], how="inner")
    placed = trials.groupby(KEYS).placement.transform("nunique") > 1
    units = trials.assign(
        placed=placed,
        unit=trials.placement.where(placed, trials["repeat"]),
        # Paired placements have the digital side's noise in their scatter already; repeats share one digital value.
        noise=(trials.variance.fillna(0) / trials.frames).where(~placed, 0),
    )
    units = units.groupby([*KEYS, "unit"])[["physical", "digital", "noise", "placed"]].mean()
    each = units.assign(difference=units.physical - units.digital).groupby(KEYS)
    found, count = each.mean(), each.size()
    half_width = compute_half_width(np.sqrt(each.difference.var() / count + found.noise), count - 1, level)
    return (
        found[["physical", "digital", "difference"]]
        .assign(
            ci_low=found.difference - half_width,
            ci_high=found.difference + half_width,
            units=count,
            unit=np.where(found.placed > 0, "placement", "repeat"),
            discrepancy=found.difference.abs() / found.physical.where(found.physical > 0),
        )
        .reset_index()
    )


def summarize_errors(table: pd.DataFrame) -> pd.DataFrame:
    """Return the errors of a comparison's rows, for each digital run, segment, camera, detector and measure.

    A row that is zero on both sides shows nothing about the method, so it is only counted, as `both_missed_rows`.
    Held-out and fitted rows are never averaged together.
    """
    both_missed = (table.physical == 0) & (table.digital == 0)
    error = table.difference.abs().mask(both_missed)
    is_fitted = table.fitted == "yes"
    rows = table.assign(
        both_missed=both_missed, error=error, held_out=error.mask(is_fitted), in_sample=error.where(is_fitted)
    )
    summary = rows.groupby(["digital_run", "method", "segment", "camera", "detector", "measure"], sort=False).agg(
        held_out_rows=("held_out", "count"),
        held_out_error=("held_out", "mean"),
        fitted_rows=("in_sample", "count"),
        fitted_error=("in_sample", "mean"),
        both_missed_rows=("both_missed", "sum"),
        largest_error=("error", "max"),
        largest_discrepancy=("discrepancy", "max"),
    )
    return summary.reset_index()
