"""Printing a patch and comparing it with its photo, both of which draw."""

from typing import Any

from labd.core.scoring import Source
from labd.patches import colors, printing
from labd.patches.colors_schema import Colors, Where
from labd.patches.printing_files import Named
from labd.patches.printing_order import Order
from labd.worker.reports import MATPLOTLIB

Plain = tuple[str, Source, bool, int]
"""The fields of a `Named`."""


def pdf(patches: list[Plain], order: dict[str, Any]) -> bytes:
    with MATPLOTLIB:
        return printing.pdf([Named(*each) for each in patches], Order(**order))


def compare(patch: Plain, photo: Plain, where: dict[str, Any], format: str) -> tuple[Colors, bytes, bytes]:
    with MATPLOTLIB:
        made = colors.analyse(Named(*patch), Named(*photo), Where(**where), format)
    return made.colors, made.rectified_png, made.figure
