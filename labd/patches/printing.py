"""A PDF of patches at exact centimetres, with rulers, crop marks and names."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath
from matplotlib.transforms import Affine2D, Bbox
from numpy.typing import NDArray

from labd.core.errors import InvalidError
from labd.figures.lettering import lettered
from labd.imaging.prints import noise_like
from labd.patches.printing_files import Named, read_patch
from labd.patches.printing_layout import (
    BOTTOM,
    LEFT,
    MARGIN,
    MARKS,
    Item,
    Piece,
    Span,
    lay_out,
    room,
)
from labd.patches.printing_order import MOST_PATCHES, Order, paper_mm

POINTS_PER_MM = 72 / 25.4
TEXT_PT, LINE_PT = 7, 0.4
MOST_PIXELS = 50_000_000
FOOTER = (
    "Print at 100 % (actual size), never to fit. Check that both rulers are true, in cm. Cut in line with the marks."
)


@dataclass(frozen=True)
class _Print:
    name: str
    rgba: NDArray[np.uint8]
    cm: float
    virtual: bool

    @property
    def size_mm(self) -> Span:
        return self.cm * 10, self.cm * 10 * self.rgba.shape[0] / self.rgba.shape[1]

    @property
    def facts(self) -> str:
        size = f"{self.cm:g} × {self.size_mm[1] / 10:.4g} cm · {self.rgba.shape[1]} × {self.rgba.shape[0]} px"
        return size + " · from SIMULATED frames" * self.virtual


def pdf(patches: Sequence[Named], order: Order) -> bytes:
    if not 1 <= len(patches) <= MOST_PATCHES:
        raise InvalidError(f"print 1 to {MOST_PATCHES} patches at a time")
    if order.name and len(patches) > 1:
        raise InvalidError("name: it would be the same on each patch; leave it out, or print them one at a time")
    pictures = _pictures(patches, order)
    prints = [replace(picture, cm=cm) for cm in order.cm for picture in pictures]
    # A file's name may hold bytes that are no text.
    sink, title = io.BytesIO(), ", ".join(picture.name for picture in pictures).encode(errors="replace").decode()
    # A user's own Matplotlib settings could crop the page.
    with matplotlib.style.context("default"):
        items = [Item(*each.size_mm, max(_width_mm(each.name), _width_mm(each.facts))) for each in prints]
        layout = lay_out(items, paper_mm(order.paper))
        with PdfPages(sink, metadata={"Title": title, "Creator": "labd", "CreationDate": None}) as document:
            for pieces in layout.pages:
                page = _Page(layout.paper)
                page.rulers()
                for piece in pieces:
                    page.piece(piece, prints[piece.item])
                document.savefig(page.figure, transparent=True)
    return sink.getvalue()


def _pictures(patches: Sequence[Named], order: Order) -> list[_Print]:
    pictures: list[_Print] = []
    for patch in patches:
        pixels = read_patch(patch)
        name = order.name or re.sub(r"(?i)(?<=.)\.(png|jpe?g|webp|tiff?|bmp)$", "", patch.name)
        pictures.append(_Print(name, _rgba(pixels), 0, patch.virtual))
        if order.noise:
            seed = patch.noise_seed if order.seed is None else order.seed
            pictures.append(_Print(f"noise (seed {seed}) for {name}", _rgba(noise_like(pixels, seed)), 0, False))
        if sum(each.rgba.size // 4 for each in pictures) > MOST_PIXELS:
            raise InvalidError(f"these have over {MOST_PIXELS // 10**6} megapixels together; print fewer at a time")
    return pictures


def _rgba(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Bottom row first, as Matplotlib's renderers take it."""
    opaque = np.full((*pixels.shape[:2], 4 - pixels.shape[2]), 255, np.uint8)
    return np.dstack([pixels, opaque])[::-1]


def _width_mm(words: str) -> float:
    text, families = lettered(words)
    font = FontProperties(family=families, size=TEXT_PT)
    return float(TextToPath().get_text_width_height_descent(text, font, ismath=False)[0]) / POINTS_PER_MM


class _Pixels(Artist):
    """Hands the renderer the array itself, which is then embedded once and as it is. An image artist may resample."""

    def __init__(self, rgba: NDArray[np.uint8], whole: Bbox, shown: Bbox) -> None:
        super().__init__()
        self._rgba, self._whole, self._shown = rgba, whole, shown

    def draw(self, renderer: RendererBase) -> None:
        context, whole = renderer.new_gc(), self._whole
        context.set_clip_rectangle(self._shown)
        renderer.draw_image(context, whole.x0, whole.y0, self._rgba, Affine2D().scale(whole.width, whole.height))
        context.restore()


class _Page:
    """Draws in mm from the top left corner."""

    def __init__(self, paper: Span) -> None:
        self._paper = paper
        self.figure = Figure(figsize=(paper[0] / 25.4, paper[1] / 25.4), dpi=72)
        self._mm = Affine2D().translate(0, -paper[1]).scale(POINTS_PER_MM, -POINTS_PER_MM)

    def rulers(self) -> None:
        """One each way, since a printer may feed the paper a little fast or slow."""
        base = self._paper[1] - BOTTOM + 7
        across = range(int((self._paper[0] - MARGIN - LEFT - 2) // 10) * 10 + 1)
        down = range(int((self._paper[1] - BOTTOM - MARGIN - 3) // 10) * 10 + 1)
        self._lines([((LEFT + mm, base), (LEFT + mm, base - _tick(mm))) for mm in across])
        self._lines([((MARGIN, MARGIN + 3 + mm), (MARGIN + _tick(mm), MARGIN + 3 + mm)) for mm in down])
        for mm in across[::10]:
            self._text(LEFT + mm, base - 3.8, str(mm // 10), 5, "center")
        for mm in down[::10]:
            self._text(MARGIN + 3.8, MARGIN + 3.6 + mm, str(mm // 10), 5)
        self._text(LEFT, base + 5, FOOTER, 6)

    def piece(self, piece: Piece, whole: _Print) -> None:
        across, down = piece.across, piece.down
        left, top = piece.x - across.shown[0], piece.y - down.shown[0]
        right, bottom = piece.x + across.length, piece.y + down.length
        boxes = (
            Bbox([(left, top + whole.size_mm[1]), (left + whole.size_mm[0], top)]),
            Bbox([(piece.x, bottom), (right, piece.y)]),
        )
        self.figure.add_artist(_Pixels(whole.rgba, *(Bbox(self._mm.transform(box.get_points())) for box in boxes)))
        for (x, y), outwards in (((piece.x, piece.y), -1), ((right, bottom), 1)):
            near, far = outwards * 1.0, outwards * MARKS
            self._lines([((left + at, y + near), (left + at, y + far)) for at in across.kept])
            self._lines([((x + near, top + at), (x + far, top + at)) for at in down.kept])
        tile = f" · row {down.index + 1} of {down.count}, column {across.index + 1} of {across.count}"
        for line, words in enumerate((whole.name, whole.facts + tile * (across.count * down.count > 1))):
            size = TEXT_PT * min(1, room(self._paper)[0] / max(_width_mm(words), 1))
            self._text(piece.x, bottom + MARKS + 3.2 * (line + 1), words, size)

    def _lines(self, segments: Sequence[tuple[Span, Span]]) -> None:
        lines = LineCollection(segments, colors="black", linewidths=LINE_PT, transform=self._mm, snap=False)
        self.figure.add_artist(lines)

    def _text(self, x: float, y: float, words: str, size_pt: float, align: str = "left") -> None:
        text, families = lettered(words)
        self.figure.text(x, y, text, transform=self._mm, family=families, size=size_pt, ha=align, parse_math=False)


def _tick(mm: int) -> float:
    return 3.2 if mm % 10 == 0 else 2.2 if mm % 5 == 0 else 1.3
