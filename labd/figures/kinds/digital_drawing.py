"""Draws a sweep of positions, and a comparison with a physical run."""

import io

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL.JpegImagePlugin import JpegImageFile

from labd.figures.contents import Drawing
from labd.figures.panels import PALETTE, finish, inert, panels_of, plot_lines

MOST_PANELS = 6


def draw(figure: Figure, drawing: Drawing) -> str:
    rows = drawing.rows
    swing = rows.groupby("object").physical.mean() if "physical" in rows else rows.groupby("object").confidence.std()
    objects = sorted(swing.fillna(0).nlargest(MOST_PANELS).index)
    note = {"positions": _positions, "distance": _distance, "comparison": _comparison}[drawing.chart.measure]
    more = len(swing) - len(objects)
    return note(figure, drawing, objects) + (f" · the table summaries has {more} more" if more else "")


def _positions(figure: Figure, drawing: Drawing, objects: list[str]) -> str:
    rows, (width, height) = drawing.rows[drawing.rows.patch == drawing.facts["patch"]], drawing.facts["size"]
    panels = panels_of(figure, len(objects))
    across, down = panels[0].get_gridspec().ncols, panels[0].get_gridspec().nrows  # type: ignore[union-attr]
    figure.set_figheight(1.1 + down * (0.55 + min((figure.get_figwidth() - 1.5) / across * height / width, 5)))
    backdrop = drawing.pictures.get("backdrop")
    for panel, name in zip(panels, objects, strict=True):
        own = rows[rows["object"] == name]
        if backdrop:
            grey = np.asarray(JpegImageFile(io.BytesIO(backdrop)).convert("L"))
            panel.imshow(grey, cmap="gray", vmin=0, vmax=255, extent=(0, width, height, 0))
        cells = own.pivot_table("confidence", "patch_y", "patch_x")
        if min(cells.shape) > 1 and cells.size < 2 * len(own):
            shown = panel.pcolormesh(cells.columns, cells.index, cells, vmin=0, vmax=1, alpha=0.8, rasterized=True)
        else:
            shown = panel.scatter(own.patch_x, own.patch_y, c=own.confidence, vmin=0, vmax=1, edgecolors="white")  # type: ignore[assignment]
        box = own.iloc[0]
        panel.add_patch(Rectangle((box.x1, box.y1), box.x2 - box.x1, box.y2 - box.y1, fill=False, color="red"))
        panel.set(xlim=(0, width), ylim=(height, 0), aspect="equal", xlabel="patch_x (px)")
        panel.set_title(inert(name), fontsize=10)
    figure.supylabel("patch_y (px)", fontsize=10)
    figure.colorbar(shown, ax=panels, label="confidence (a miss is 0)", shrink=0.9)
    return " · each cell is the patch's centre; red: the object's box"


def _distance(figure: Figure, drawing: Drawing, objects: list[str]) -> str:
    panels, rows, patch = panels_of(figure, len(objects)), drawing.rows, drawing.facts["patch"]
    for panel, name in zip(panels, objects, strict=True):
        for which, color in {"noise": "#9aa1ad", patch: PALETTE[0]}.items():
            if len(own := rows[(rows["object"] == name) & (rows.patch == which)]):
                panel.plot(
                    own.distance_px,
                    own.confidence,
                    "o",
                    label=inert(which),
                    color=color,
                    markersize=3,
                    alpha=0.7,
                    rasterized=len(own) > 2000,
                )
        if name in drawing.facts["bare"]:
            panel.axhline(drawing.facts["bare"][name], color=PALETTE[1], linewidth=1, linestyle="--", label="none")
        panel.set_title(inert(name), fontsize=10)
        panel.set_xlabel("patch's edge to box (px)")
    finish(figure, panels, "confidence (a miss is 0)", ("patch",), unit=True)
    return " · one point per position; 0 px where they touch"


def _comparison(figure: Figure, drawing: Drawing, objects: list[str]) -> str:
    rows, factor = drawing.rows, str(drawing.chart.factor)
    # The interval of the difference is drawn about the digital value: if it misses the physical line, they differ.
    digital = rows.assign(mean=rows.digital, ci_low=rows.physical - rows.ci_high, ci_high=rows.physical - rows.ci_low)
    physical = rows.drop_duplicates([factor, "object"]).assign(source=" physical", ci_low=np.nan, ci_high=np.nan)
    lines = pd.concat([physical.assign(mean=physical.physical), digital], ignore_index=True).assign(std=np.nan)
    panels = panels_of(figure, len(objects), wide=rows[factor].nunique() > 8 and rows[factor].dtype != float)
    for panel, name in zip(panels, objects, strict=True):
        plot_lines(panel, lines[lines["object"] == name], lines, factor, ("source",), "mean")
        panel.set_title(inert(name), fontsize=10)
    finish(
        figure, panels, "mAP" if rows.measure.iloc[0] == "map50" else "confidence (a miss is 0)", ("source",), unit=True
    )
    return " · bars: 95 % interval of the difference" * bool(rows.ci_low.notna().any())
