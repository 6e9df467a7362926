"""The figures that only one kind of run has. `KIND.py` gathers their rows, and `KIND_drawing.py` needs Matplotlib."""

from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from labd.core.runs import RunDetail
from labd.figures.contents import Chart, Drawing, Fetch, Read

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WITH_OWN = {"digital", "twin", "patch", "photosim"}


class Gatherer(Protocol):
    def charts(self, read: Read, run: RunDetail) -> list[Chart]:
        """All of the run's, with whichever of `charts.usual_charts` suit it. The run may not have begun."""

    def gather(self, read: Read, fetch: Fetch, run: RunDetail, chart: Chart) -> Drawing:
        """Its note comes after the run's number, detector and camera."""


class Drawer(Protocol):
    def draw(self, figure: Figure, drawing: Drawing) -> str:
        """Sizes and fills the figure. Returns what to add to the note."""


def gatherer(kind: str) -> Gatherer:
    return cast(Gatherer, import_module(f"{__name__}.{kind}"))


def drawer(kind: str) -> Drawer:
    return cast(Drawer, import_module(f"{__name__}.{kind}_drawing"))
