"""Draws a loss curve, and a patch beside its score."""

import io

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL.PngImagePlugin import PngImageFile

from labd.analysis.control import MARGIN
from labd.analysis.patch_score import format_verdict
from labd.figures.contents import Drawing
from labd.figures.panels import PALETTE, inert

_COLORS = {"none": "#9aa3ad", "noise": PALETTE[5], "trained": PALETTE[1]}
_MEASURES = {
    "confidence": "mean confidence\n(a miss is 0)",
    "untouched": "share of targets that no\nbox of their class touches",
    "map50": "mAP at IoU 0.5",
}


def draw(figure: Figure, drawing: Drawing) -> str:
    note = _loss(figure, drawing) if drawing.chart.measure == "loss" else _score(figure, drawing)
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return note


def _loss(figure: Figure, drawing: Drawing) -> str:
    figure.set_size_inches(9.5, 3.6)
    for panel, column in zip(figure.subplots(1, 2), ("loss", "confidence"), strict=True):
        panel.plot(drawing.rows.step, drawing.rows[column], color=PALETTE[0], marker=".", markersize=4, linewidth=1.3)
        panel.set(xlabel="step", ylabel=column, xlim=(0, None), ylim=(0, 1 if column == "confidence" else None))
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        panel.grid(alpha=0.25)
    return " · each point is the mean since the last · confidence: each object's best box, with no threshold"


def _score(figure: Figure, drawing: Drawing) -> str:
    if "score" not in drawing.facts:
        return "no test image has been scored"
    score = drawing.facts["score"]
    present = score["confidence"].keys()
    names = [*(name for name in _COLORS if name in present), *sorted(present - _COLORS.keys())]
    figure.set_size_inches(9.5, 2.6 + 0.3 * max(len(names), 3))
    picture, *panels = figure.subplots(1, 4, width_ratios=(0.9, 1, 1, 1))
    picture.imshow(np.asarray(PngImageFile(io.BytesIO(drawing.pictures["patch"]))), interpolation="nearest")
    picture.axis("off")
    for panel, (measure, title) in zip(panels, _MEASURES.items(), strict=True):
        values = [score[measure].get(name, np.nan) for name in names]
        bars = panel.barh(range(len(names)), values, 0.6, color=[_COLORS.get(name, PALETTE[0]) for name in names])
        panel.bar_label(bars, fmt="%.2f", padding=3, fontsize=9)
        panel.set(xlim=(0, 1.22), ylim=(len(names) - 0.5, -0.5), xticks=(0, 0.5, 1), xlabel=title)
        panel.set_yticks(range(len(names)), [inert(name[:28]) if panel is panels[0] else "" for name in names])
    if drawing.facts["method"] != "local" or not score["control"]:
        return ""
    verdict = f" · trained: {format_verdict(score)}"
    required_confidence = score["confidence"]["noise"] - MARGIN
    if required_confidence < 0:
        return f" · the noise is under {MARGIN}, so no patch can pass{verdict}"
    panels[0].axvline(required_confidence, color="black", linestyle="--", linewidth=0.9)
    return f" · dashed: {MARGIN} below the noise{verdict}"
