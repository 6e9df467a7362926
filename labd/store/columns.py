"""The columns of the result tables, level by level: a run has trials, a trial frames, and a frame boxes."""

from zoneinfo import ZoneInfo

import pyarrow as pa

from labd.core.errors import NotFoundError, nearest

_TEXT, _WHOLE, _REAL, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_TIME = pa.timestamp("us", "UTC")
_CORNERS = dict.fromkeys(("x1", "y1", "x2", "y2"), pa.float32())

RUN = {"rig": _TEXT, "run": _WHOLE, "name": _TEXT, "kind": _TEXT, "simulated": _FLAG}
OF_RUN = RUN | {"scene": _TEXT}
STEP = {"trial": _WHOLE, "step": _WHOLE, "segment": _WHOLE, "repeat": _WHOLE, "placement": _WHOLE}
TRIAL = {
    "setup": _WHOLE,
    "role": _TEXT,
    "status": _TEXT,
    "reason": _TEXT,
    "verified_by": _TEXT,
    "started_at": _TIME,
    "lux_measured": _REAL,
    "lux_uncorrected": _FLAG,
    "room_lux": _REAL,
    "level_set": _REAL,
    "settle_s": _REAL,
    "reference": _WHOLE,
    "readings": _TEXT,
    "controls": _TEXT,
}
FRAME = {
    "frame": _WHOLE,
    "camera": _TEXT,
    "captured_at": _TIME,
    "time_s": _REAL,
    "sha256": _TEXT,
    "frame_width": _WHOLE,
    "frame_height": _WHOLE,
    "luma": _REAL,
    "clipped": _REAL,
}
_READ_AT = {"threshold": _REAL, "iou_threshold": _REAL}
OWN = {
    "detections": {"label": _TEXT, "confidence": pa.float32()} | _CORNERS,
    "classes": {"label": _TEXT, "confidence": pa.float32()},
    "objects": {"object": _TEXT, "label": _TEXT, "confidence": _REAL, "iou": _REAL} | _CORNERS,
    "frame_metrics": {"boxes": _WHOLE, "labelled": _FLAG, "map50": _REAL, "map": _REAL},
    "summaries": {"object": _TEXT, "label": _TEXT, "frames": _WHOLE}
    | dict.fromkeys(("mean", "std", "ci_low", "ci_high"), _REAL)
    | {"units": _WHOLE, "unit": _TEXT}
    | dict.fromkeys(("detection_rate", "map50", "map50_std", "map", "map_std", "ap50", "ap"), _REAL)
    | {"control": _TEXT}
    | dict.fromkeys(("control_mean", "control_ci_low", "control_ci_high"), _REAL)
    | _READ_AT,
}
"""The tables that come from detectors, each with the columns that it alone has."""
TABLES = ["trials", "frames", *OWN]
_LIGHT = ["lux_measured", "lux_uncorrected"]


def schema_of(
    table: str, factors: dict[str, pa.DataType], zone: ZoneInfo, video: bool = False
) -> tuple[pa.Schema, list[str]]:
    """Every column that a table can be filtered by, and the names of those that it shows unless asked."""
    if table not in TABLES:
        raise NotFoundError(f'there is no table "{table[:100]}": {nearest(table, TABLES)}')
    fields = OF_RUN | STEP | factors | TRIAL
    if table == "trials":
        usual = [*RUN, *STEP, *factors, *TRIAL]
    elif table == "frames":
        fields |= FRAME
        usual = [*RUN, *STEP, *factors, *_LIGHT, "verified_by", *FRAME]
    else:
        fields |= FRAME | {"detector": _TEXT} | OWN[table]
        usual = [*RUN, *STEP, *factors, *_LIGHT, "frame", "camera", "time_s", "detector", *OWN[table]]
    if table == "summaries":
        usual = [*OF_RUN, "segment", *factors, *_LIGHT, "camera", "detector", *OWN[table]]
    local = pa.timestamp("us", zone.key)
    schema = pa.schema({name: local if kind == _TIME else kind for name, kind in fields.items()})
    return schema, [name for name in usual if video or name != "time_s"]
