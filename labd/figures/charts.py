"""Which figures a run has, and the rows behind each. The page, the report and the client all go through here."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from labd.core.errors import NotFoundError, nearest
from labd.core.factors import quantity, show
from labd.core.runs import RunDetail
from labd.figures import kinds
from labd.figures.contents import Chart, Drawing, Fetch, Read

if TYPE_CHECKING:
    import pandas as pd

MOST_SERIES = 6
_FIXED = {"rig", "run", "name", "kind", "simulated", "trial", "step", "repeat", "placement"}
_NEVER_POOLED = ("patch", "segment")


def caption(row: dict[Any, Any], factors: list[str]) -> str:
    return ", ".join(f"{name} {show(row[name])}" for name in factors if row[name] == row[name])  # Not NaN.


def varied(trials: pd.DataFrame) -> list[str]:
    factors = [name for name in trials.columns[: list(trials.columns).index("setup")] if name not in _FIXED]
    changing = [name for name in factors if quantity(name) != "paper_hue" and trials[name].nunique() > 1]
    return [name for name in changing if name != "file" or len(changing) == 1]


def charts_of(read: Read, run: RunDetail) -> list[Chart]:
    return kinds.gatherer(run.kind).charts(read, run) if run.kind in kinds.WITH_OWN else usual_charts(read, run)


def usual_charts(read: Read, run: RunDetail, without: Collection[str] = ()) -> list[Chart]:
    """`without` names factors that get no chart or line."""
    trials = read("trials", status="ok")
    if trials.empty:
        return []
    factors, found = [name for name in varied(trials) if name not in without], []
    first = read("frames", trial=trials.trial.iloc[0], columns=["camera", "time_s"])
    cameras: list[str | None] = [camera or None for camera in first.camera.fillna("").unique()]
    video = first.time_s.notna().any()
    detectors = list(
        read("frame_metrics", trial=trials.trial.iloc[0], columns=["detector"], partial=True).detector.unique()
    )
    if run.scene and cameras != [None]:  # A scene need not cover every camera.
        cameras = list(read("objects", trial=trials.trial.iloc[0], columns=["camera"], partial=True).camera.unique())
    across: list[str | None] = [name for name in factors if name not in {"patch", "target", "segment"}]
    across = across or [*sorted({"patch", "target"}.intersection(factors))[:1]]
    for detector, camera in ((detector, camera) for detector in detectors for camera in cameras):
        which = [part for part, among in ((detector, detectors), (camera, cameras)) if len(among) > 1]
        own = {"detector": detector, "camera": camera}
        if video:
            found.append(
                Chart(
                    name=slug("confidence-by-time", *which), title="Confidence against time", measure="timeline", **own
                )
            )
        for factor in across or [None]:
            shown = trials.dropna(subset=factor) if factor else trials
            others = [name for name in factors if name != factor and (name != "target" or factor is None)]
            others = [name for name in others if name in _NEVER_POOLED or shown[name].nunique() > 1]
            series, pooled = _split(shown, others)
            against, suffix = (f" against {factor}", f"-by-{factor}") if factor else ("", "")
            grouping = {"factor": factor, "series": series, "pooled": pooled, **own}
            found.append(
                Chart(
                    name=slug(f"confidence{suffix}", *which),
                    title=f"Confidence{against}",
                    measure="confidence",
                    **grouping,
                )
            )
            if run.has_truth and factor:
                found.append(Chart(name=slug(f"map{suffix}", *which), title=f"mAP{against}", measure="map", **grouping))
    lit = [name for name in ("level", "color", "hue") if name in factors]
    asked = "lux" if "lux" in factors else next(iter(lit), None)
    if asked and trials.lux_measured.notna().any():
        title = "Measured against target lux" if asked == "lux" else f"Measured lux against {asked}"
        colors = tuple(name for name in lit if name not in {asked, "level"} and trials[name].nunique() <= MOST_SERIES)
        found.append(Chart(name="lux", title=title, measure="lux", factor=asked, series=colors[:1]))
    return found


def chart_named(charts: list[Chart], name: str) -> Chart:
    if found := next((chart for chart in charts if chart.name == name), None):
        return found
    raise NotFoundError(f'this run has no figure "{name[:100]}": {nearest(name, [chart.name for chart in charts])}')


def drawing(read: Read, fetch: Fetch, run: RunDetail, chart: Chart) -> Drawing:
    marks = ["SIMULATED"] if run.simulated else []
    marks += [
        f"run {run.id}" + ("" if run.state == "completed" else f", {run.state}"),
        *filter(None, (chart.detector, chart.camera)),
    ]
    if chart.kind:
        own = kinds.gatherer(chart.kind).gather(read, fetch, run, chart)
        return replace(own, note=" · ".join(filter(None, [*marks, own.note])))
    if chart.measure == "lux":
        rows = read("trials", status="ok")
        if unreachable := len(read("trials", status="unreachable")):
            marks.append(f"{unreachable} steps were out of the lamp's reach, and are not shown")
        marks += ["coloured light is uncorrected"] if rows.lux_uncorrected.any() else []
    elif chart.measure == "timeline":
        rows = read("classes", detector=chart.detector, columns=["file", "time_s", "label", "confidence"])
        marks.append("each class's best box, a miss as 0, with no threshold")
    else:
        rows = read("summaries", by=tuple(sorted(chart.by)))
        rows = rows[(rows.detector == chart.detector) & (rows.camera.isna() | (rows.camera == chart.camera))]
        if len(rows):
            matched = (
                f"IoU {rows.iou_threshold.iloc[0]:g}" if rows.map50.notna().any() else "no IoU: each class's best box"
            )
            marks.append(f"threshold {rows.threshold.iloc[0]:g}, {matched}")
        marks += [f"pooled over {', '.join(chart.pooled)}"] if chart.pooled else []
    return Drawing(chart, rows, " · ".join(marks))


def _split(trials: pd.DataFrame, others: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A patch is never pooled with its control, nor one state of the bench with another."""
    series = [name for name in _NEVER_POOLED if name in others]
    for name in sorted(set(others) - set(series), key=lambda name: (trials[name].nunique(), name)):
        if len(trials[[*series, name]].dropna().drop_duplicates()) <= MOST_SERIES:
            series.append(name)
    return tuple(series), tuple(name for name in others if name not in series)


def slug(*parts: str | None) -> str:
    return "-".join(
        "".join(letter if letter.isalnum() or letter in "-_" else "_" for letter in str(part)) for part in parts
    )
