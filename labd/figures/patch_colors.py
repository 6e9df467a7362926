"""A patch beside its photo, with the HSV and RGB distributions of both."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from numpy.typing import NDArray
from PIL import Image

from labd.figures.lettering import lettered

Pixels = NDArray[np.uint8]
SHOWN_PX = 800
_INKS = {"red": "#d1492e", "green": "#2e8b57", "blue": "#2a6fbb"}
_TOPS = {"hue": 360, "saturation": 100, "value": 100}
_FORMATS: dict[str, dict[str, Any]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def encode(
    colors: Mapping[str, Any], units: Mapping[str, str], pictures: tuple[Pixels, Pixels, Pixels], format: str
) -> bytes:
    """`colors` holds the analysis's numbers; `pictures` are the original, the rectified photo and the whole photo."""
    figure = Figure(figsize=(9.5, 8.2), layout="constrained")
    top, *rows = figure.subplots(3, 3, height_ratios=(1.25, 1, 1))
    for panel, picture, title in zip(top, pictures, ("original", "photo, rectified", "photo"), strict=True):
        height, width = picture.shape[:2]
        (shown := Image.fromarray(picture)).thumbnail((SHOWN_PX, SHOWN_PX))
        panel.imshow(shown, extent=(0, width, height, 0), interpolation="antialiased" if width > 256 else "nearest")
        panel.set_title(title, fontsize=10)
        panel.set_axis_off()
    top[2].add_patch(Polygon(colors["corners"], fill=False, edgecolor="#00e5ff", linewidth=1))
    top[2].plot(*colors["corners"][0], "o", color="#00e5ff", markersize=4, scalex=False, scaley=False)
    for panel, (name, channel) in zip(np.ravel(rows), colors["channels"].items(), strict=True):
        _distributions(panel, name, channel)
        panel.set_xlabel(f"{name} ({units[name]})")
    for row in rows:
        row[0].set_ylabel("share (%)")
    names = (name if len(name) <= 40 else f"{name[:39]}…" for name in (colors["patch"], colors["photo"]))
    title, families = lettered("SIMULATED · " * colors["simulated"] + " as photographed in ".join(names))
    figure.suptitle(title, x=0.01, ha="left", family=families, size=11, parse_math=False)
    note = (
        f"{colors['pixels']:,} pixels, without the rim · hue is weighted by chroma · the patch is "
        f"{colors['photo_px']:.0f} px across in the photo, {colors['clipped']:.1%} clipped · dot: its top left"
    )
    figure.supxlabel(note, x=0.01, ha="left", fontsize=8, color="#555555")
    figure.savefig(sink := io.BytesIO(), format=format, dpi=130, metadata=_FORMATS[format])
    return sink.getvalue()


def _distributions(panel: Axes, name: str, channel: Mapping[str, Any]) -> None:
    top = _TOPS.get(name, 255)
    styles: dict[str, dict[str, Any]] = {
        "original": {"fill": True, "color": "#b9bec6"},
        "photo": {"color": _INKS.get(name, "#111111"), "linewidth": 1.5},
    }
    for source, style in styles.items():
        shares, mean = np.array(channel[source]["shares"]) * 100, channel[source]["mean"]
        edges = np.linspace(0, top, len(shares) + 1)
        if name == "hue":
            # Red's bin lies across the seam, so it shows at both ends.
            shares, edges = np.append(shares, shares[0]), np.append(edges, top + edges[1]) - edges[1] / 2
        panel.stairs(shares, edges, label=source + ("" if mean is None else f", mean {mean:.0f}"), **style)
    if name == "hue":
        panel.set_xticks(range(0, 361, 60))
    panel.set_xlim(0, top)
    panel.set_ylim(0, max(panel.get_ylim()[1] * 1.3, 1))
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(frameon=False, fontsize=8, loc="upper right")
