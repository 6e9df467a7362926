"""The figure on which labd draws."""

import io
import textwrap

from matplotlib.figure import Figure

from labd.figures.panels import inert


class Plate(Figure):
    """Shows itself in a notebook that has not imported pyplot."""

    def caption(self, title: str, note: str) -> None:
        """Once it has its size."""
        self.suptitle(inert(title), x=0.01, ha="left", fontweight="bold")
        wrapped = textwrap.fill(note, round(self.get_figwidth() * 16))
        self.supxlabel(inert(wrapped), x=0.01, ha="left", fontsize=8, color="#555555")

    def encoded(self, format: str, dpi: int = 130) -> bytes:
        self.savefig(sink := io.BytesIO(), format=format, dpi=dpi)
        return sink.getvalue()

    def _repr_png_(self) -> bytes:
        return self.encoded("png", 100)
