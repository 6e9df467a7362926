"""Where each print goes on the paper, and how a large one is cut into tiles. All in mm, from the top left."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from labd.core.errors import InvalidError

MARGIN = 7
"""Most printers cannot print closer to the edge."""
LEFT, BOTTOM = 15, 21
"""What the margin, a ruler and the footer take."""
MARKS, CAPTION, GAP = 4, 8, 2
BLEED = 5
"""How far a tile goes on past the line at which it meets the next."""
TILE_WORDS = 42
"""What its row and column add to a tile's caption."""
MOST_PIECES = 200

Span = tuple[float, float]


@dataclass(frozen=True)
class Item:
    width: float
    height: float
    caption_width: float


@dataclass(frozen=True)
class Cut:
    """A tile along one axis, measured from the edge of the whole print."""

    index: int
    count: int
    kept: Span
    shown: Span

    @property
    def length(self) -> float:
        return self.shown[1] - self.shown[0]


@dataclass(frozen=True)
class Piece:
    item: int
    across: Cut
    down: Cut
    x: float
    y: float
    """Where the part that is shown begins, on the page."""


@dataclass(frozen=True)
class Layout:
    paper: Span
    pages: list[list[Piece]]


def lay_out(items: Sequence[Item], paper: Span) -> Layout:
    """The paper is turned if that cuts the prints into fewer pieces."""
    sheet = min(paper, paper[::-1], key=lambda each: len(_tiles(items, each)))
    if len(tiles := _tiles(items, sheet)) > MOST_PIECES:
        raise InvalidError(f"this makes over {MOST_PIECES} pieces; print fewer at a time, or choose larger paper")
    pages: list[list[Piece]] = [[]]
    x, y, next_row = float(LEFT), float(MARGIN), float(MARGIN)
    for index, across, down in tiles:
        caption = items[index].caption_width + TILE_WORDS * (across.count * down.count > 1)
        width = MARKS + max(across.length + MARKS, caption)
        height = down.length + 2 * MARKS + CAPTION
        if x > LEFT and x + width > sheet[0] - MARGIN:
            x, y = LEFT, next_row
        if pages[-1] and y + height > sheet[1] - BOTTOM:
            pages.append([])
            x, y, next_row = LEFT, MARGIN, MARGIN
        pages[-1].append(Piece(index, across, down, x + MARKS, y + MARKS))
        x, next_row = x + width + GAP, max(next_row, y + height + GAP)
    return Layout(sheet, pages)


def room(paper: Span) -> Span:
    """The largest print that needs no tiles."""
    return paper[0] - LEFT - MARGIN - 2 * MARKS, paper[1] - MARGIN - BOTTOM - 2 * MARKS - CAPTION


def _tiles(items: Sequence[Item], paper: Span) -> list[tuple[int, Cut, Cut]]:
    width, height = room(paper)
    every = (
        (index, across, down)
        for index, item in enumerate(items)
        for down in _cuts(item.height, height)
        for across in _cuts(item.width, width)
    )
    return list(islice(every, MOST_PIECES + 1))


def _cuts(length: float, most: float) -> Iterator[Cut]:
    # Only a tile between two others bleeds on both sides.
    count = 1 if length <= most else 2 if length / 2 + BLEED <= most else math.ceil(length / (most - 2 * BLEED))
    for index in range(count):
        start, end = length * index / count, length * (index + 1) / count
        yield Cut(index, count, (start, end), (max(start - BLEED, 0), min(end + BLEED, length)))
