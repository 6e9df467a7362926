"""Draws a photosim run's figures."""

import io
import math
import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngImageFile

from labd.analysis.camouflage import PROBABILITY
from labd.figures.contents import Drawing
from labd.figures.panels import PALETTE, inert

WIDTH_IN = 9.5
MEASURE = "detection probability"


def draw(figure: Figure, drawing: Drawing) -> str:
    if why := drawing.facts.get("why"):
        figure.set_size_inches(7, 2)
        figure.text(0.5, 0.5, inert(textwrap.fill(why, 80)), ha="center")
        return ""
    drawers = {"heat-map": _heat_maps, "height": _heights, "ranking": _ranking, "outfits": _outfits}
    return drawers[drawing.chart.measure](figure, drawing)


def _grid(figure: Figure, count: int, most_columns: int, height_in: float) -> list[Axes]:
    columns = min(count, most_columns)
    rows = math.ceil(count / columns)
    figure.set_size_inches(WIDTH_IN, 0.9 + rows * height_in)
    every = list(figure.subplots(rows, columns, squeeze=False).flat)
    for spare in every[count:]:
        spare.remove()
    return every[:count]


def _picture(png: bytes, mode: str) -> NDArray[np.uint8]:
    with PngImageFile(io.BytesIO(png)) as image:
        return np.asarray(image.convert(mode))


def _heat_maps(figure: Figure, drawing: Drawing) -> str:
    maps, grey = drawing.facts["maps"], _picture(drawing.pictures["background"], "L")
    titles = [title for title in drawing.facts["outfits"] if title in maps]
    height, width = grey.shape
    panels = _grid(figure, len(titles), 2, 0.35 + 8.4 / min(len(titles), 2) * min(height / width, 1.2))
    for panel, title in zip(panels, titles, strict=True):
        edges = 0, width, height, 0
        panel.imshow(grey, cmap="gray", vmin=-150, vmax=255, extent=edges)  # Pale, so that black is never a low score.
        shown = panel.imshow(maps[title], cmap="viridis", vmin=0, vmax=1, extent=edges, interpolation="nearest")
        best = drawing.rows[drawing.rows.outfit == title]
        outline = [withStroke(linewidth=3, foreground="white")]
        panel.plot(
            best.x, best.y, "x", color=PALETTE[1], markersize=5, path_effects=outline, scalex=False, scaley=False
        )
        panel.set_title(inert(title), fontsize=10)
        panel.tick_params(labelsize=7)
    figure.colorbar(shown, ax=panels, label=MEASURE, shrink=min(1, 1.8 / len(titles)) ** 0.7 * 0.8)
    return " · each pixel is the mean of the figures that cover it · ×: the feet at a height's one best hiding place"


def _heights(figure: Figure, drawing: Drawing) -> str:
    rows, reach, backgrounds = drawing.rows, drawing.facts["reach"], drawing.facts["backgrounds"]
    titles = [title for title in drawing.facts["outfits"] if title in set(rows.outfit)]
    panels = _grid(figure, len(backgrounds), 2, 3.4 + 0.17 * len(titles))
    cloths = list(dict.fromkeys(rows.cloth[rows.outfit == title].iloc[0] for title in titles))
    colors: Any = PALETTE if len(cloths) <= len(PALETTE) else colormaps["turbo"](np.linspace(0, 1, len(cloths)))
    for panel, background in zip(panels, backgrounds, strict=True):
        lines, labels = [], []
        for index, title in enumerate(titles):
            own, found = (each[(each.background == background) & (each.outfit == title)] for each in (rows, reach))
            if own.empty:
                continue
            color, shaded = colors[cloths.index(own.cloth.iloc[0])], own.shading.iloc[0] == "yes"
            style: Any = {"linestyle": "--", "markerfacecolor": "white"} if shaded else {}
            lines += panel.plot(
                own.height, own["mean"], color=color, marker="o", markersize=3.5, linewidth=1.3, **style
            )
            labels.append(inert(f"{title}: {_reached(found.iloc[0])}"))
            aside = (index - (len(titles) - 1) / 2) * np.ptp(rows.height) / 300
            low, high = own["mean"] - own["std"], own["mean"] + own["std"]
            panel.vlines(own.height + aside, low, high, color=color, alpha=0.35, linewidth=1)
        panel.axhline(PROBABILITY, color="#888888", linewidth=0.8, zorder=0)
        panel.set(ylim=(-0.03, 1.03), xlim=(0, rows.height.max() * 1.05), xlabel="height (px)", ylabel=MEASURE)
        panel.set_title(inert(background), fontsize=10)
        panel.legend(lines, labels, loc="upper left", bbox_to_anchor=(0, -0.17), frameon=False, fontsize=8)
        _tidy(panel)
    return " · bars: ± 1 s.d. across the places at that height"


def _reached(found: Any) -> str:
    if found.reached == "never":
        return f"never {100 * PROBABILITY:g} %"
    words = "at" if found.reached == "between rows" else "already at"
    return f"{100 * PROBABILITY:g} % {words} {found.height:.0f} px" + ("" if found.stays else ", then less")


def _ranking(figure: Figure, drawing: Drawing) -> str:
    rows, backgrounds = drawing.rows, drawing.facts["backgrounds"]
    overall = rows.drop_duplicates("outfit").sort_values("overall", kind="stable")
    places = {title: index for index, title in enumerate(overall.outfit)}
    [panel] = _grid(figure, 1, 1, 1.1 + 0.38 * len(places))
    bars = panel.barh(range(len(places)), overall.overall, 0.7, color="#d5dae3")
    labels = [inert(f"{title}   {mean:.2f}") for title, mean in zip(overall.outfit, overall.overall, strict=True)]
    panel.set_yticks(range(len(places)), labels, fontsize=9)
    marks: list[Any] = [bars]
    named = backgrounds if len(backgrounds) <= len(PALETTE) else []
    for index, background in enumerate(backgrounds):
        own = rows[rows.background == background]
        at = own.outfit.map(places) + (index - (len(backgrounds) - 1) / 2) * 0.5 / len(backgrounds)
        color = PALETTE[index if named else -1]
        marks += panel.plot(own["mean"], at, "o", color=color, markersize=4, clip_on=False)
        panel.hlines(at, own["mean"] - own["std"], own["mean"] + own["std"], color=color, alpha=0.35, linewidth=1)
    names = ["mean of the backgrounds", *(map(inert, named) if named else ["one background"])]
    figure.legend(marks[: len(names)], names, loc="outside right center", frameon=False, fontsize=8)
    panel.set(xlim=(0, 1), ylim=(len(places) - 0.5, -0.5), xlabel=MEASURE)
    _tidy(panel)
    return " · lines: ± 1 s.d. across the places"


def _outfits(figure: Figure, drawing: Drawing) -> str:
    columns = min(len(drawing.pictures), 9)
    for panel, (title, png) in zip(_grid(figure, len(drawing.pictures), 9, 2.7), drawing.pictures.items(), strict=True):
        panel.imshow(_picture(png, "RGBA"))
        panel.set_title(inert(textwrap.fill(title, 120 // columns)), fontsize=8)
        panel.set_axis_off()
    return ""


def _tidy(panel: Axes) -> None:
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(alpha=0.25)
    panel.set_axisbelow(True)
