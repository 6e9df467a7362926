"""A physical run beside its digital counterparts. What is compared is what each digital trial says that it imitates."""

from dataclasses import dataclass, replace
from typing import Any, cast

import pandas as pd
from sqlalchemy import Connection

from labd.analysis.gap import KEYS, gap
from labd.analysis.matching import IOU, THRESHOLD
from labd.analysis.tables import whole
from labd.core.errors import ConflictError, InvalidError
from labd.core.factors import show
from labd.store import designs, runs, scorings
from labd.store.query import Query

MOST_RUNS = 12
_OF_A_FRAME = ["run", "step", "segment", "placement", "repeat", "camera", "detector"]


@dataclass(frozen=True)
class Comparison:
    table: pd.DataFrame
    factors: list[str]
    """The physical run's."""


def compare(db: Connection, physical: int, digital: list[int], asked: Query) -> Comparison:
    """`asked` gives the threshold, the IoU and `partial`."""
    stored, counterparts = runs.row(db, physical), [runs.row(db, run) for run in dict.fromkeys(digital)]
    _check(stored, counterparts)
    if not asked.partial and (early := [run for run in counterparts if not run["captured"]]):
        raise ConflictError(f"run {early[0]['id']} is {early[0]['state']}, and lacks frames; wait, or ask for partial")
    ids = [physical, *(each["id"] for each in counterparts)]
    floors = [cast(float, each.settings["min_confidence"]) for run in ids for each in scorings.identities(db, run)]
    threshold = max([THRESHOLD, *floors]) if asked.threshold is None else asked.threshold
    asked = replace(asked, filters={"run": list(map(str, ids))}, threshold=threshold)
    values = _against_truth(db, asked) if stored["truth"] else _best_boxes(db, asked)

    design = designs.load(db, physical)
    condition_of = pd.Series({step.number: step.condition for step in design.steps})
    real = values[values.run == physical]
    real = real.assign(condition=real.step.map(condition_of))
    parts = []
    for run in counterparts:
        links = _links(db, run["id"], asked)
        links["condition"] = links.imitates_step.map(condition_of)
        own = values[values.run == run["id"]].merge(links[["step", "condition"]], on="step")
        if (part := gap(real, own)).empty:
            raise ConflictError(
                f"runs {physical} and {run['id']} have no result of one detector in common; "
                "rescore both with the same detector and settings, or lower the threshold if it finds nothing"
            )
        link_keys = ["condition", "segment", "camera"]
        part = part.merge(links.drop_duplicates(link_keys), on=link_keys)
        parts.append(part.assign(digital_run=run["id"], method=_method(run["plan"])))

    factors = pd.DataFrame([condition.values for condition in design.conditions])
    # A factor such as size can be a number in one condition and a word in the next.
    factors = factors.apply(lambda own: own if own.dtype != object else own.map(show, na_action="ignore").astype("str"))
    table = pd.concat(parts).join(factors, on="condition")
    table = table.assign(physical_run=physical, physical_simulated=stored["simulated"], simulated=True)
    table = table.assign(threshold=threshold, iou_threshold=(asked.iou_threshold or IOU) if stored["truth"] else None)
    first = ["physical_run", "physical_simulated", "digital_run", "simulated", "method", *factors, *KEYS[1:]]
    numbers = ["physical", "digital", "difference", "ci_low", "ci_high", "units", "unit", "discrepancy"]
    last = ["fitted", "extrapolated", "physical_frame", "digital_frame", "threshold", "iou_threshold"]
    return Comparison(
        table[[*first, *numbers, *last]].astype({"iou_threshold": float}).reset_index(drop=True), list(factors)
    )


def _check(physical: Any, counterparts: list[Any]) -> None:
    if physical["kind"] != "physical":
        raise InvalidError(f"run {physical['id']} is a {physical['kind']} run; give the physical run first")
    if not 0 < len(counterparts) <= MOST_RUNS:
        raise InvalidError(f"give 1 to {MOST_RUNS} digital runs")
    for run in counterparts:
        if run["plan"].get("imitate") != physical["id"]:
            raise InvalidError(
                f"run {run['id']} does not imitate run {physical['id']}; `labd imitate` makes runs that do"
            )
        if run["scene"] != physical["scene"]:
            raise ConflictError(
                f"run {physical['id']} has {physical['scene'] or 'no scene'} and run {run['id']} has "
                f"{run['scene'] or 'none'}, so their objects differ; imitate the run again"
            )


def _method(plan: dict[str, Any]) -> str:
    return "matched by network" if plan["matching"] == "network" else str(plan.get("method", "twin"))


def _against_truth(db: Connection, asked: Query) -> pd.DataFrame:
    objects = whole(db, replace(asked, table="objects", columns=[*_OF_A_FRAME, "object", "confidence"]))
    metrics = whole(db, replace(asked, table="frame_metrics", columns=[*_OF_A_FRAME, "map50"])).dropna(subset="map50")
    return pd.concat(
        [
            objects.rename(columns={"confidence": "value"}).assign(measure="confidence"),
            metrics.rename(columns={"map50": "value"}).assign(measure="map50", object="all"),
        ]
    )


def _best_boxes(db: Connection, asked: Query) -> pd.DataFrame:
    """With no scene: each class that is found in any of the runs, so that one missing from a run counts as 0."""
    asked = replace(asked, table="classes", iou_threshold=None)
    labels = list(whole(db, replace(asked, columns=["label"])).label.unique())
    filters = asked.filters | ({"label": labels} if labels else {})
    rows = whole(db, replace(asked, filters=filters, columns=[*_OF_A_FRAME, "label", "confidence"]))
    return rows.assign(object=rows.label, value=rows.confidence.astype(float), measure="confidence")


def _links(db: Connection, run: int, asked: Query) -> pd.DataFrame:
    """A row for each of a digital run's steps."""
    frames = whole(db, Query("frames", asked.zone, {"run": [str(run)]})).drop_duplicates("step")
    if frames.empty:
        raise ConflictError(f"run {run} has no frames yet; wait for it")
    marks = frames.reindex(columns=["fitted", "extrapolated"]).astype("str")
    own = frames[["step", "segment", "camera", "imitates_step"]].join(marks)
    return own.assign(physical_frame=frames.imitates_frame.astype(int), digital_frame=frames.frame)
