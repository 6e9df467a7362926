"""Draws a twin's held-out errors."""

from matplotlib.figure import Figure

from labd.core.factors import describe
from labd.figures.contents import Drawing
from labd.figures.panels import PALETTE, inert


def draw(figure: Figure, drawing: Drawing) -> str:
    rows = drawing.rows
    figure.set_size_inches(8, 1.9 + 0.28 * len(rows))
    panel = figure.subplots()
    varied = {name for one in rows.setting for name in one if any(one[name] != each.get(name) for each in rows.setting)}
    beyond = rows.extrapolation.notna()
    kinds = (rows[~beyond], PALETTE[0], "among the other settings"), (rows[beyond], "#b8bec7", "beyond them")
    for own, color, label in kinds:
        if len(own):
            panel.bar_label(panel.barh(own.index, own.rms, color=color, label=label), fmt="%.1f", padding=3, fontsize=8)
    words = [describe({name: value for name, value in one.items() if name in varied}) for one in rows.setting]
    panel.set_yticks(rows.index, [inert(each[:70]) for each in words], fontsize=8)
    panel.invert_yaxis()
    panel.margins(x=0.1)
    panel.set_xlabel("RMS error of the picture, of 255")
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(frameon=False, fontsize=8, loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    return ""
