"""A patch run's figures: its loss curve, and the patch beside its score."""

from labd.core.plans.patch import BARE, NOISE, TRAINED
from labd.core.runs import RunDetail
from labd.figures.charts import slug, usual_charts, varied
from labd.figures.contents import Chart, Drawing, Fetch, Read


def charts(read: Read, run: RunDetail) -> list[Chart]:
    curve = [Chart(name="loss", title="Training", measure="loss", kind="patch")] * ("training" in run.provenance)
    if (trials := read("trials", status="ok")).empty:
        return curve
    detectors = read("frame_metrics", trial=trials.trial.iloc[0], columns=["detector"], partial=True).detector.unique()
    scores = [
        Chart(
            name=slug("patch", *([detector] if len(detectors) > 1 else [])),
            title=f"The {run.plan['method']} patch, on what it was not trained on",
            measure="score",
            kind="patch",
            detector=detector,
        )
        for detector in detectors
    ]
    return scores + curve + usual_charts(read, run, without=set(varied(trials)) - {"patch"})


def gather(read: Read, fetch: Fetch, run: RunDetail, chart: Chart) -> Drawing:
    import pandas as pd

    from labd.analysis.patch_score import compute_patch_score

    if chart.measure == "loss":
        return Drawing(chart, pd.DataFrame(run.provenance["training"]), "on the training views, so not a score")
    rows = read("summaries", by=("patch",))
    rows = rows[rows.detector == chart.detector]
    note = f"threshold {rows.threshold.iloc[0]:g}, IoU {rows.iou_threshold.iloc[0]:g}" if len(rows) else ""
    if not run.provenance["pinned"]["held_out"]:
        note += " · the training picture, at other places and under other light"
    facts = {"method": run.plan["method"]}
    if len(rows):
        objects = read("objects", detector=chart.detector)
        detections = read("detections", detector=chart.detector)
        patch_count = len([BARE, NOISE, TRAINED, *run.provenance["pinned"]["others"]])
        facts["score"] = compute_patch_score(objects, detections, rows, patch_count)
    return Drawing(chart, rows, note, {"patch": fetch(run.assets[0])}, facts)
