"""Panels, lines and legends, as every chart has them."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import ScaledTranslation

from labd.core.factors import quantity
from labd.figures.wording import axis_title, in_order, swatch, with_paper_hue, words
from labd_drivers.colors import PRESETS

MOST_TICKS = 40
PALETTE = ("#2a6fbb", "#d1492e", "#2e8b57", "#8a56ac", "#c98a00", "#4b5563")
_MARKERS = "osD^vP"
_OPEN = {"markersize": 6, "markerfacecolor": "none"}
"""So that a line which equals another still shows."""


def panels_of(figure: Figure, count: int, wide: bool = False) -> list[Axes]:
    columns = 1 if wide else count if count <= 3 else 2 if count == 4 else 3
    rows = math.ceil(count / columns)
    figure.set_size_inches(9.5 if count > 1 or wide else 7, 1.3 + 2.4 * rows + 0.8 * (wide or count == 1))
    every = list(figure.subplots(rows, columns, sharey=True, sharex=wide, squeeze=False).flat)
    for spare in every[count:]:
        spare.remove()
    return every[:count]


def lines_of(
    rows: pd.DataFrame, every: pd.DataFrame, series: tuple[str, ...]
) -> list[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """Each line's label, rows and style. A line looks the same in every panel."""
    if not series:
        return [("", rows, {"color": PALETTE[0], "marker": "o", "markersize": 4})]

    def keys(table: pd.DataFrame) -> pd.Series[str]:
        return pd.Series(
            [", ".join(words(value) for value in row if pd.notna(value)) for row in table[list(series)].to_numpy()],
            table.index,
        )

    order = list(keys(every.sort_values(list(series))).unique())
    own_keys, lines = keys(rows), []
    for index, key in enumerate(order):
        many = colormaps["viridis"](index / len(order)) if len(order) > len(PALETTE) else PALETTE[index]
        color = (swatch(key, 0.8) if series == ("color",) else None) or many
        if (own := rows[own_keys == key]).size:
            lines.append((inert(key), own, {"color": color, "marker": _MARKERS[index % len(_MARKERS)], **_OPEN}))
    return lines


def plot_lines(
    panel: Axes, rows: pd.DataFrame, every: pd.DataFrame, factor: str, series: tuple[str, ...], column: str
) -> None:
    values = in_order(factor, every[factor].dropna().unique())
    numeric = every[factor].dtype == float
    places = dict(zip(values, values if numeric else range(len(values)), strict=True))
    lines = lines_of(rows, every, series)
    for index, (key, own, style) in enumerate(lines):
        if own[factor].isna().all():  # The bare scene has no size or place.
            panel.axhline(own[column].mean(), color=style["color"], linestyle="--", linewidth=1, label=key)
            continue
        own = own.assign(_x=own[factor].map(places).astype(float)).dropna(subset="_x").sort_values("_x")
        # Words have no order, so only the patch paper's hues are joined by a line.
        joined = (
            (numeric or set(values) <= PRESETS.keys()) and not own["_x"].duplicated().any() and column != "lux_measured"
        )
        x, y = own["_x"] + (0 if joined or numeric else (index - (len(lines) - 1) / 2) * 0.5 / len(lines)), own[column]
        panel.plot(x, y, linestyle="-" if joined else "none", linewidth=1.3, label=key, **style)
        if column == "lux_measured":
            continue
        spread = own.get("std" if column == "mean" else f"{column}_std", pd.Series(0.0, own.index)).fillna(0)
        if joined:
            panel.fill_between(x, y - spread, y + spread, color=style["color"], alpha=0.15, linewidth=0)
        else:
            panel.vlines(x, y - spread, y + spread, color=style["color"], alpha=0.2, linewidth=7)
        if column == "mean":
            aside = ScaledTranslation(joined * (index - (len(lines) - 1) / 2) / 30, 0, panel.figure.dpi_scale_trans)
            ends = [[(at, low), (at, high)] for at, low, high in zip(x, own.ci_low, own.ci_high, strict=True)]
            bars = LineCollection(
                ends, colors=style["color"], linewidths=0.9, alpha=0.7, transform=panel.transData + aside
            )
            panel.add_collection(bars, autolim=False)
    if not numeric:
        shown = values[:: math.ceil(len(values) / MOST_TICKS)]
        texts = [
            inert(with_paper_hue(value) if quantity(factor) == "color" and len(values) > 8 else str(value)[:30])
            for value in shown
        ]
        slanted = sum(map(len, texts)) > 28
        panel.set_xticks(
            [places[value] for value in shown],
            texts,
            rotation=40 * slanted,
            ha="right" if slanted else "center",
            fontsize=8,
        )
        panel.set_xlim(-0.5, len(values) - 0.5)
    elif values[0] > 0 and values[-1] / values[0] >= 10 and np.median(values) < (values[0] + values[-1]) / 2.5:
        panel.set_xscale("log")
        panel.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)),
            major_formatter=FuncFormatter(lambda value, _: f"{value:g}"),
            minor_formatter=NullFormatter(),
        )
    panel.set_xlabel(inert(axis_title(factor, numeric)))


def finish(figure: Figure, panels: list[Axes], measure: str, series: tuple[str, ...], unit: bool) -> None:
    shared_x = len(panels) > 1 and panels[0].get_shared_x_axes().joined(panels[0], panels[-1])
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        if unit:
            panel.set_ylim(-0.03, 1.03)
        if shared_x and panel is not panels[-1]:
            panel.set_xlabel("")
    figure.supylabel(measure, fontsize=10)
    lines = {
        str(line.get_label()): line
        for panel in panels
        for line in panel.lines
        if not str(line.get_label()).startswith("_child")
    }
    if series and lines:
        figure.legend(
            lines.values(),
            lines.keys(),
            title=inert(", ".join(series)),
            loc="outside right center",
            frameon=False,
            fontsize=8,
        )


def inert(text: object) -> str:
    """Between dollar signs, Matplotlib would read a user's words as mathematics."""
    return str(text).replace("$", r"\$")
