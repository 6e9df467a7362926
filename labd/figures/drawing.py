"""Draws a chart with Matplotlib."""

import pandas as pd
from matplotlib.figure import Figure

from labd.figures import kinds
from labd.figures.contents import Drawing
from labd.figures.panels import PALETTE, finish, inert, panels_of, plot_lines
from labd.figures.plate import Plate
from labd.figures.wording import axis_title

MOST_PANELS = 8


def draw(drawing: Drawing) -> Plate:
    figure = Plate(layout="constrained")
    note = drawing.note
    if drawing.chart.kind:
        note += kinds.drawer(drawing.chart.kind).draw(figure, drawing)
    elif drawing.rows.empty:
        figure.set_size_inches(7, 2)
        figure.text(0.5, 0.5, "Nothing was detected.", ha="center")
    else:
        note += {"confidence": _confidence, "map": _map, "lux": _lux, "timeline": _timeline}[drawing.chart.measure](
            figure, drawing
        )
    figure.caption(drawing.chart.title, note)
    return figure


def encode(drawing: Drawing, format: str) -> bytes:
    return draw(drawing).encoded(format)


def shown_objects(rows: pd.DataFrame, most: int) -> list[str]:
    """The targets, if there are any; else those with most frames, and of those the surest."""
    if "target" in rows and (aimed := rows.target.notna() & (rows.target != "none")).any():
        rows = rows[aimed]
    ranked = rows.groupby("object").agg(frames=("frames", "sum"), mean=("mean", "mean"))
    return sorted(ranked.nlargest(most, ["frames", "mean"]).index)


def _confidence(figure: Figure, drawing: Drawing) -> str:
    chart, rows = drawing.chart, drawing.rows
    objects = shown_objects(rows, MOST_PANELS)
    left_out = rows["object"].nunique() - len(objects)
    if chart.factor:
        panels = panels_of(
            figure, len(objects), wide=rows[chart.factor].nunique() > 8 and rows[chart.factor].dtype != float
        )
        for panel, name in zip(panels, objects, strict=True):
            plot_lines(panel, rows[rows["object"] == name], rows, chart.factor, chart.series, "mean")
            panel.set_title(inert(name), fontsize=10)
    else:
        panels = panels_of(figure, 1)
        shown_rows = rows[rows["object"].isin(objects)]
        plot_lines(panels[0], shown_rows, shown_rows, "object", chart.series, "mean")
    finish(figure, panels, "confidence (a miss is 0)", chart.series, unit=True)
    interval = f"; bars: 95 % interval over {rows.unit.mode().iloc[0]}s" if rows.ci_low.notna().any() else ""
    return f" · shaded: ± 1 s.d. of the frames{interval}" * bool(rows["std"].notna().any()) + (
        f" · the table summaries has {left_out} more" if left_out else ""
    )


def _map(figure: Figure, drawing: Drawing) -> str:
    chart, rows = drawing.chart, drawing.rows
    series, by_class = chart.series, "target" in rows and (rows.target.notna() & (rows.target != "none")).any()
    if by_class:
        rows = rows[rows["object"].isin(shown_objects(rows, MOST_PANELS))]
        rows = rows.dropna(subset="target") if chart.factor == "target" else rows
        series = (*series, "label") if rows.label.nunique() > 1 and chart.factor != "target" else series
    rows = rows.drop_duplicates([name for name in (chart.factor, *series) if name])
    panels = panels_of(figure, 2, wide=rows[chart.factor].nunique() > 8 and rows[chart.factor].dtype != float)
    columns = ("ap50", "ap") if by_class else ("map50", "map")
    for panel, column, title in zip(panels, columns, ("IoU 0.5", "IoU 0.5 to 0.95"), strict=True):
        plot_lines(panel, rows, rows, str(chart.factor), series, column)
        panel.set_title(title, fontsize=10)
    finish(
        figure,
        panels,
        f"AP of {', '.join(map(inert, sorted(rows.label.unique())))}" if by_class else "mAP",
        series,
        unit=True,
    )
    return " · each point pools its frames" + (
        " · shaded: ± 1 s.d. of their own mAP" if not by_class and rows.map_std.notna().any() else ""
    )


def _lux(figure: Figure, drawing: Drawing) -> str:
    chart, factor = drawing.chart, str(drawing.chart.factor)
    rows = drawing.rows.dropna(subset=factor)
    [panel] = panels_of(figure, 1, wide=factor == "color")
    plot_lines(panel, rows, rows, factor, chart.series, "lux_measured")
    if factor == "lux":
        panel.set_xscale("linear")
        panel.axline((rows.lux.min(), rows.lux.min()), slope=1, color="#888888", linewidth=0.8, zorder=0)
    panel.set_xlabel("target lux" if factor == "lux" else axis_title(factor))
    finish(figure, [panel], "measured lux", chart.series, unit=False)
    return " · one point per trial"


def _timeline(figure: Figure, drawing: Drawing) -> str:
    rows = drawing.rows.dropna(subset="time_s")
    labels, files = rows.groupby("label").confidence.mean().nlargest(4).index, rows.file.unique()[:MOST_PANELS]
    panels = panels_of(figure, len(files), wide=True)
    for panel, file in zip(panels, files, strict=True):
        for label, color in zip(labels, PALETTE, strict=False):
            own = rows[(rows.file == file) & (rows.label == label)]
            panel.plot(own.time_s, own.confidence, color=color, linewidth=1, label=inert(label))
        panel.set_title(inert(file), fontsize=10)
        panel.set_xlabel("time (s)")
    finish(figure, panels, "confidence", ("class",), unit=True)
    return " · the four likeliest classes" if rows.label.nunique() > 4 else ""
