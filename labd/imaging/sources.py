"""The pixels of a `Source`, whether it is a picture, a frame of a video or a recipe."""

import pkgutil
import threading
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from labd.core.scoring import Source
from labd.imaging.color_profiles import check_standard_gamut, convert_to_srgb
from labd.imaging.reading import Rgb, UnreadableError, read_rgb, resized

if TYPE_CHECKING:
    from labd.imaging.video import Reader

Pending = Callable[[], Rgb]
"""The rest of the work on a frame, which any thread may do. It raises `UnreadableError` if there is no such frame."""


RENDERERS = {
    "digital/1": "labd.imaging.digital:render",
    "twin/1": "labd.twin.frames:render",
    "photosim/1": "labd.camouflage.frames:render",
}
"""Each takes a `Source` and returns its pixels. They are named, not imported, since they need torch."""


@dataclass
class _Place:
    lock: threading.Lock = field(default_factory=threading.Lock)
    reader: Reader | None = None


@lru_cache(maxsize=2)
def _place_in(video: Path) -> _Place:
    """A stored file is named by its hash, so a path always means the same video."""
    return _Place()


_places_lock = threading.Lock()


def in_order(sources: Iterable[Source]) -> Generator[Pending]:
    """Decodes video as it is iterated. Whoever asks for the same video meanwhile waits, and goes on from there."""
    for video, group in groupby(
        sources, lambda source: None if source.position is None or source.recipe else source.path
    ):
        with _places_lock:
            place = _place_in(video) if video else _Place()
        with place.lock:
            for source in group:
                yield _pending(source, place)


def read(source: Source) -> Rgb:
    """One frame by itself, which leaves scoring's place in its video alone."""
    return _pending(source, _Place())()


def unchanged(source: Source) -> Rgb:
    """The picture that a recipe starts from. Thousands of frames share it, so it is kept, and cannot be written to."""
    return _kept(replace(source, recipe=None))


@lru_cache(maxsize=4)
def _kept(source: Source) -> Rgb:
    pixels = read(source)
    pixels.flags.writeable = False
    return pixels


def _pending(source: Source, place: _Place) -> Pending:
    if source.recipe:
        return partial(pkgutil.resolve_name(RENDERERS[source.recipe.renderer]), source)
    if source.position is None:
        return partial(_read_image, source)
    from labd.imaging.video import Reader  # FFmpeg is slow to load, and a rig's frames never need it.

    try:
        reader = place.reader = place.reader or Reader(source.path)
        frame = reader.frame(source.position)
        if source.srgb:
            check_standard_gamut(frame.color_primaries)
    except UnreadableError as error:
        return partial(_fail, str(error))
    return lambda: resized(reader.upright(frame), source.width)


def _read_image(source: Source) -> Rgb:
    pixels = read_rgb(source.path)
    return resized(convert_to_srgb(pixels, source.path) if source.srgb else pixels, source.width)


def _fail(reason: str) -> Rgb:
    raise UnreadableError(reason)
