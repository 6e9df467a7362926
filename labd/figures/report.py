"""A run as one HTML file that needs nothing else."""

import base64
import json
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import jinja2
import pandas as pd

from labd.core.segments import list_segment_starts
from labd.figures.charts import caption, varied
from labd.figures.contents import Contents, Drawing
from labd.figures.drawing import encode, shown_objects
from labd.figures.wording import axis_title, in_order, swatch, why_simulated, with_paper_hue, words

MOST_ROWS, MOST_COLUMNS, MOST_LISTED = 200, 30, 100
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("labd.figures", "."), autoescape=True, undefined=jinja2.StrictUndefined
)


def render(contents: Contents, pictures: list[tuple[str, bytes]]) -> str:
    run, trials, zone = contents.run, contents.trials, ZoneInfo(contents.zone)
    good, bad, factors = trials[trials.status == "ok"], trials[trials.status != "ok"], varied(trials)

    def when(at: datetime | None) -> str:
        return f"{at.astimezone(zone):%Y-%m-%d %H:%M:%S}" if at else ""

    names = list(trials.columns)
    fixed = names[names.index("placement") + 1 : names.index("setup")]
    return TEMPLATES.get_template("report.html").render(
        run=run,
        why_simulated=why_simulated(run),
        zone=contents.zone,
        when=when,
        varied=[name for name in factors if name != "segment"],
        segment_starts=list_segment_starts(run.provenance),
        segment_counts=good.segment.value_counts().sort_index().to_dict(),
        held={name: words(trials[name].dropna().iloc[0]) for name in fixed if trials[name].nunique() == 1},
        verified=good.verified_by.value_counts().to_dict(),
        figures=[
            {"chart": each.chart, "image": inline("image/svg+xml", encode(each, "svg")), "table": paper_table(each)}
            for each in contents.drawings
        ],
        pictures=[(text, inline("image/jpeg", data)) for text, data in pictures],
        causes=bad.groupby(["status", bad.reason.str.split(":").str[0]]).size().to_dict() if len(bad) else {},
        bad=[row | {"condition": caption(row, factors)} for row in bad.head(MOST_ROWS).to_dict("records")],
        bad_count=len(bad),
        events=contents.events[-MOST_ROWS:],
        event_count=len(contents.events),
        plan=_as_json(run.plan),
        provenance=_as_json(run.provenance),
    )


def paper_table(drawing: Drawing) -> dict[str, Any] | None:
    """The patch paper's layout: a row for each value of the factor, and each object's mean and standard deviation."""
    chart, rows = drawing.chart, drawing.rows
    if chart.measure != "confidence" or rows.empty:
        return None
    keys = [*chart.series, *([chart.factor] if chart.factor else [])]
    objects = shown_objects(rows, MOST_COLUMNS)
    ranks = [{value: rank for rank, value in enumerate(in_order(key, rows[key].dropna().unique()))} for key in keys]
    lines: dict[tuple[Any, ...], dict[str, Any]] = {}
    # Where an object has a row as the target and another as a bystander, the target's is shown.
    for row in (rows.sort_values("target", na_position="first") if "target" in rows else rows).to_dict("records"):
        lines.setdefault(tuple(None if pd.isna(row[key]) else row[key] for key in keys), {})[row["object"]] = row
    order = sorted(lines, key=lambda line: [rank.get(value, -1) for rank, value in zip(ranks, line, strict=True)])
    return {
        "keys": [
            "color (the paper's hue)" if key == "color" else axis_title(key, rows[key].dtype == float) for key in keys
        ],
        "objects": objects,
        "more": max(0, len(order) - MOST_ROWS),
        "controlled": bool(rows.control.notna().any()),
        "lines": [
            {
                "values": [
                    (with_paper_hue(value), swatch(value))
                    if key == "color" and value
                    else ("" if value is None else words(value), None)
                    for key, value in zip(keys, line, strict=True)
                ],
                "cells": [_cell(lines[line].get(name)) for name in objects],
            }
            for line in order[:MOST_ROWS]
        ],
    }


def _cell(row: dict[str, Any] | None) -> tuple[str, str, str]:
    if row is None:
        return "", "", ""
    control = "" if pd.isna(row["control"]) else row["control"]
    if pd.notna(row["control_ci_low"]):
        control += f" ({row['control_ci_low']:.2f} to {row['control_ci_high']:.2f})"
    return f"{row['mean']:.3f}", "" if pd.isna(row["std"]) else f"{row['std']:.3f}", control


def _as_json(value: Any) -> str:
    """With a long list, such as a plan's files, cut short."""

    def short(part: Any) -> Any:
        if isinstance(part, list):
            more = [f"and {len(part) - MOST_LISTED} more"] if len(part) > MOST_LISTED else []
            return [*map(short, part[:MOST_LISTED]), *more]
        return {key: short(each) for key, each in part.items()} if isinstance(part, dict) else part

    return json.dumps(short(value), indent=2, ensure_ascii=False)


def inline(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
