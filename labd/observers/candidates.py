"""Reads the frames of a run that could be stimuli, through the ordinary tables, and draws from them."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd
from sqlalchemy import Connection

from labd.analysis.tables import whole
from labd.core.classes import class_name
from labd.core.errors import ConflictError, InvalidError, nearest
from labd.core.runs import FINISHED, RunDetail
from labd.core.studies import Stimulus, StudyPlan
from labd.observers import selection
from labd.store.query import Query
from labd.store.selection import Selection

_CORNERS = ["x1", "y1", "x2", "y2"]
_COLUMNS = ["frame", "time_s", "frame_width", "frame_height", "confidence", *_CORNERS]


@dataclass(frozen=True)
class Draw:
    stimuli: list[Stimulus]
    """With no asset yet."""
    detector: str


def draw(db: Connection, zone: ZoneInfo, run: RunDetail, plan: StudyPlan) -> Draw:
    if run.state not in FINISHED:
        raise ConflictError(f"run {run.id} is {run.state}; wait until it has finished")
    placed = run.kind == "photosim"
    _refuse_idle_fields(run, plan)
    own = Selection(db, Query("frames", zone, {"run": [str(run.id)]}))
    factors, detector = list(own.factors), _detector([each.name for each in own.detectors(None)], plan)
    if unknown := sorted(plan.where.keys() - (known := {*factors, "time_s"})):
        raise InvalidError(f'where: run {run.id} has no factor "{unknown[0]}": {nearest(unknown[0], sorted(known))}')
    filters = plan.where | {"run": [str(run.id)], "detector": [detector], "label": [class_name(plan.label)]}
    table = "objects" if run.has_truth else "detections"
    # At no threshold, since the confidence is the measurement, however low.
    found = whole(db, Query(table, zone, filters, [*factors, *_COLUMNS], threshold=0))
    found = found[~found.frame.isin(plan.skip)]
    if run.has_truth:
        targets = found.drop_duplicates("frame", keep=False).sort_values("frame")
    else:
        targets = selection.lone_targets(found[found.confidence >= plan.min_confidence])
    if targets.empty:
        raise InvalidError(f'no frame of run {run.id} shows exactly one "{plan.label}"; check "label" and "where"')
    if placed and "shading" not in plan.where:
        targets = selection.shaded(targets)
    drawn = (selection.by_location if placed else selection.by_confidence)(targets, plan)
    stimuli = [
        _stimulus(row, [*factors, "time_s"], practice)
        for practice, rows in zip((False, True), drawn, strict=True)
        for row in rows.to_dict("records")
    ]
    return Draw(stimuli, detector)


def _refuse_idle_fields(run: RunDetail, plan: StudyPlan) -> None:
    idle = {"stimuli", "apart_s"} if run.kind == "photosim" else {"locations"}
    idle |= {"min_confidence"} if run.has_truth else set()
    if given := [name for name in sorted(idle) if getattr(plan, name) != StudyPlan.model_fields[name].default]:
        count = "locations" if run.kind == "photosim" else "stimuli"
        raise InvalidError(f'{given[0]}: this does not apply to run {run.id}, whose draw is sized by "{count}"')


def _detector(names: list[str], plan: StudyPlan) -> str:
    if not names:
        raise ConflictError(f"no detector has scored run {plan.run}; use `labd rescore`")
    if plan.detector is None and len(names) > 1:
        raise InvalidError(f"detector: run {plan.run} has several; choose from {', '.join(names)}")
    return plan.detector or names[0]


def _stimulus(row: dict[Hashable, Any], factors: list[str], practice: bool) -> Stimulus:
    return Stimulus(
        stimulus=row["frame"],
        asset=0,
        practice=practice,
        width=row["frame_width"],
        height=row["frame_height"],
        box=tuple(row[corner] for corner in _CORNERS),
        confidence=row["confidence"],
        factors={name: row[name] for name in factors if pd.notna(row[name])},
    )
