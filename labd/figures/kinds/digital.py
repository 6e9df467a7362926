"""A digital run's figures: the usual ones, and for a sweep of positions the patch paper's figure 4."""

from typing import TYPE_CHECKING

import numpy as np

from labd.core.digital import CHANGES, DERIVED, PER_TRIAL, corners_of
from labd.core.distances import gaps
from labd.core.runs import RunDetail
from labd.figures.charts import caption, slug, usual_charts, varied
from labd.figures.contents import Chart, Drawing, Fetch, Read

if TYPE_CHECKING:
    import pandas as pd

PLACE = ["patch_x", "patch_y"]
_FOLLOWERS = {*PLACE, *DERIVED, "extrapolated"}
MOST_MAPS = 12


def charts(read: Read, run: RunDetail) -> list[Chart]:
    if (trials := read("trials", status="ok")).empty:
        return []
    factors = varied(trials)
    if run.plan.get("imitate"):
        return usual_charts(read, run, without={*PER_TRIAL, *filter(lambda own: f"physical.{own}" in trials, factors)})
    others = [name for name in factors if name not in _FOLLOWERS]
    if not run.has_truth or not (settings := _swept_over_places(trials, others)):
        only_one = [name for name in PLACE if name in factors and not {"target", "position"} & set(factors)]
        return usual_charts(read, run, without=_FOLLOWERS - set(only_one))
    detectors = read("frame_metrics", trial=trials.trial.iloc[0], columns=["detector"], partial=True).detector.unique()
    found = [
        Chart(
            name=slug(name, *([detector] if len(detectors) > 1 else []), *([str(number)] if len(settings) > 1 else [])),
            title=", ".join(filter(None, [title, setting])),
            measure=name,
            kind="digital",
            series=tuple(others),
            detector=detector,
            subject=setting,
        )
        for detector in detectors
        for number, setting in enumerate(settings[:MOST_MAPS], 1)
        for name, title in (
            ("positions", "Confidence over the patch's position"),
            ("distance", "Confidence against distance"),
        )
    ]
    usual = usual_charts(read, run, without=_FOLLOWERS)
    return found + [each.model_copy(update={"pooled": (*each.pooled, "positions")}) for each in usual]


def gather(read: Read, fetch: Fetch, run: RunDetail, chart: Chart) -> Drawing:
    objects, pinned, others = read("objects", detector=chart.detector), run.provenance["pinned"], list(chart.series)
    size, corners = (pinned["picture"]["width"], pinned["picture"]["height"]), ["x1", "y1", "x2", "y2"]
    trials = read("trials", status="ok").set_index("trial")
    chosen = next(row for row in trials.to_dict("records") if caption(row, others) == chart.subject)
    means = objects.groupby(["trial", "object"], as_index=False)[["confidence", *corners]].mean()

    def alike(names: list[str]) -> pd.DataFrame:
        own = [name for name in names if name != "patch"]
        return trials[[caption(row, own) == caption(chosen, own) for row in trials[["patch", *own]].to_dict("records")]]

    placed = alike(others)
    placed = placed[placed.patch.isin([chosen["patch"], "noise"])]
    quads = {
        trial: corners_of(_given(row), pinned["prints"][row["patch"]]["aspect"], size, run.plan["field_of_view"])
        for trial, row in placed.to_dict("index").items()
    }
    rows = means.join(placed[["patch", *PLACE]], on="trial", how="inner")
    if isinstance(target := chosen.get("target"), str) and (aimed := _is(objects, rows, target)).any():
        rows = rows[aimed]
    rows["distance_px"] = gaps(
        np.array([quads[trial] for trial in rows.trial]).reshape(-1, 4, 2), rows[corners].to_numpy(float)
    )
    bare = alike([name for name in others if name in CHANGES or name in (pinned["lights"] or ())])
    bare_means = means[means.trial.isin(bare.index[bare.patch == "none"])].groupby("object").confidence.mean()
    summary = read("summaries", by=("patch",))
    note = f"threshold {summary.threshold.iloc[0]:g}, IoU {summary.iou_threshold.iloc[0]:g}"
    facts = {"size": size, "patch": chosen["patch"], "bare": bare_means.to_dict()}
    return Drawing(chart, rows, note, {"backdrop": fetch(run.assets[0])} if run.assets else {}, facts)


def _swept_over_places(trials: pd.DataFrame, others: list[str]) -> list[str]:
    """The settings of the other factors under which a patch takes more than a few places. The controls come last."""
    if "patch_x" not in trials:
        return []
    groups = trials.dropna(subset="patch_x").groupby(list(dict.fromkeys(["patch", *others])), dropna=False)
    firsts = [rows.iloc[0].to_dict() for _, rows in groups if len(rows) > 3]
    own = [row for row in firsts if row["patch"] not in {"noise", "grey"}] or firsts
    return [caption(row, others) for row in own]


def _given(row: dict[object, object]) -> dict[str, float | str]:
    return {str(name): value for name, value in row.items() if isinstance(value, float) and value == value}  # Not NaN.


def _is(objects: pd.DataFrame, rows: pd.DataFrame, target: str) -> pd.Series[bool]:
    """By name, or else by class."""
    names = objects["object"][objects.label == target]
    return rows["object"].isin([target] if target in set(objects["object"]) else names)
