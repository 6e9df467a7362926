"""The table of a study's trials, with each response measured against its target."""

import math
from collections.abc import Iterable, Mapping
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from labd.core.factors import show
from labd.core.placing import Point
from labd.core.studies import Stimulus, Study
from labd.observers.geometry import angle_deg

_NEAR_PX = 20
_BEFORE = {
    "study": pa.int64(),
    "simulated": pa.bool_(),
    "participant": pa.string(),
    "trial": pa.int64(),
    "block": pa.int64(),
    "practice": pa.bool_(),
    "repeat": pa.int64(),
    "stimulus": pa.int64(),
    "mirrored": pa.bool_(),
}
_MEASURED = dict.fromkeys(
    """confidence search_s error_px conspicuity_deg conspicuity_px target_x target_y click_x click_y edge_x edge_y
    fixation_ms frame_ms scale""".split(),  # noqa: SIM905
    pa.float64(),
)
_OWN = {*_BEFORE, *_MEASURED, "answered", "on_target", "started_at"}


def is_on_target(stimulus: Stimulus, click: Point, mirrored: bool) -> bool:
    (x, y), (x1, y1, x2, y2) = _unmirrored(stimulus, click, mirrored), stimulus.box
    return x1 - _NEAR_PX <= x <= x2 + _NEAR_PX and y1 - _NEAR_PX <= y <= y2 + _NEAR_PX


def table(study: Study, stimuli: list[Stimulus], trials: Iterable[Mapping[Any, Any]], zone: ZoneInfo) -> pa.Table:
    kinds, shared = _factor_types(stimuli), {}
    for each in stimuli:
        x1, y1, x2, y2 = each.box
        shared[each.stimulus] = {
            **{_column(name): show(own) if kinds[name] == pa.string() else own for name, own in each.factors.items()},
            "study": study.id,
            "simulated": study.simulated,
            "practice": each.practice,
            "confidence": each.confidence,
            "target_x": (x1 + x2) / 2,
            "target_y": (y1 + y2) / 2,
        }
    by_id, distance_px = {each.stimulus: each for each in stimuli}, study.plan.screen.distance_cm / study.cm_per_px
    rows = []
    for trial in trials:
        rows.append(row := {**trial, **shared[trial["stimulus"]], "answered": trial["response"] is not None})
        if row["answered"]:
            row |= _measured(by_id[row["stimulus"]], row, distance_px)
    factors = {_column(name): kind for name, kind in kinds.items()}
    after = {"answered": pa.bool_(), "on_target": pa.bool_(), **_MEASURED, "started_at": pa.timestamp("us", zone.key)}
    return pa.Table.from_pylist(rows, pa.schema(_BEFORE | factors | after))


def _measured(stimulus: Stimulus, row: dict[str, Any], distance_px: float) -> dict[str, float]:
    response, target = row["response"], (row["target_x"], row["target_y"])
    click, edge = (_unmirrored(stimulus, response[name], row["mirrored"]) for name in ("click", "edge"))
    one, other = ((x - stimulus.width / 2, y - stimulus.height / 2) for x, y in (target, edge))
    return {
        "search_s": response["search_ms"] / 1000,
        "on_target": is_on_target(stimulus, response["click"], row["mirrored"]),
        "error_px": math.dist(click, target),
        "conspicuity_px": math.dist(edge, target),
        "conspicuity_deg": angle_deg(one, other, distance_px),
        **dict(zip(("click_x", "click_y", "edge_x", "edge_y"), (*click, *edge), strict=True)),
        **{name: response[name] for name in ("fixation_ms", "frame_ms", "scale")},
    }


def _unmirrored(stimulus: Stimulus, place: Point, mirrored: bool) -> Point:
    return stimulus.width - place[0] if mirrored else place[0], place[1]


def _factor_types(stimuli: list[Stimulus]) -> dict[str, pa.DataType]:
    worded = {name for each in stimuli for name, value in each.factors.items() if isinstance(value, str)}
    return {name: pa.string() if name in worded else pa.float64() for each in stimuli for name in each.factors}


def _column(factor: str) -> str:
    return f"factor_{factor}" if factor in _OWN else factor
