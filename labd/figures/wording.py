"""How factors and their values are shown."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from labd.core.colors import linear_rgb, parse_color
from labd.core.factors import quantity, show
from labd.core.plans import ON_THE_RIG
from labd.core.runs import RunDetail
from labd_drivers.colors import PRESETS

_UNITS = {"level": "%", "saturation": "%", "hue": "°", "exposure_us": "µs", "size": "cm"}
_UNITS |= dict.fromkeys(("rotation", "rotation_x", "rotation_y", "rotation_z", "hue_shift"), "°")
_UNITS |= dict.fromkeys(("patch_x", "patch_y", "lowpass"), "px")


def why_simulated(run: RunDetail) -> str:
    if run.kind in ON_THE_RIG:
        return "These frames come from a virtual bench, and measure nothing real."
    origin = " from a virtual bench's pictures, and measure nothing real" if run.provenance.get("virtual") else ""
    return f"These frames were rendered{origin or ', not photographed'}."


def words(value: Any) -> str:
    return show(float(value) if isinstance(value, int | float | np.number) else str(value))


def with_paper_hue(color: str) -> str:
    return f"{color} ({PRESETS[color].paper_hue})" if color in PRESETS else color


def axis_title(factor: str, numeric: bool = True) -> str:
    unit = numeric and _UNITS.get(quantity(factor))
    return f"{factor} ({unit})" if unit else factor


def in_order(factor: str, values: Iterable[Any]) -> list[Any]:
    """The app's presets go by the patch paper's hue, and the bare scene goes first."""
    hues = {name: preset.paper_hue for name, preset in PRESETS.items()} if quantity(factor) == "color" else {"none": 0}
    return sorted(values, key=lambda value: (hues.get(value, 999), value))


def swatch(color: str, brightness: float = 1) -> str | None:
    """A light's colour on a screen, as #rrggbb."""
    try:
        parts = linear_rgb(parse_color(color))
    except ValueError:
        return None
    return "#" + "".join(f"{round(255 * brightness * part ** (1 / 2.2)):02x}" for part in parts)
