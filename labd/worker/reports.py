"""Drawing, which would hold up capture if the daemon's own process did it."""

import threading
from contextlib import suppress

import cv2

from labd.core.scoring import Source
from labd.figures import comparison, report
from labd.figures.contents import Contents, Drawing
from labd.figures.drawing import encode
from labd.figures.sides import Sides
from labd.imaging import sources
from labd.imaging.reading import UnreadableError, resized
from labd.imaging.threads import POOL

THUMBNAIL_PX = 336
MATPLOTLIB = threading.Lock()


def figure(drawing: Drawing, format: str) -> bytes:
    with MATPLOTLIB:
        return encode(drawing, format)


def thumbnail(source: Source, width: int = THUMBNAIL_PX) -> bytes:
    pixels = sources.read(source)
    small = cv2.cvtColor(resized(pixels, min(width, pixels.shape[1])), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", small, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()


def html(contents: Contents, frames: list[tuple[str, Source]]) -> str:
    small = POOL.map(_thumbnail_if_any, [source for _, source in frames])
    pictures = [(caption, data) for (caption, _), data in zip(frames, small, strict=True) if data]
    with MATPLOTLIB:
        return report.render(contents, pictures)


def comparison_html(sides: Sides, frames: dict[int, Source]) -> str:
    small = POOL.map(_thumbnail_if_any, frames.values())
    thumbnails = {frame: data for frame, data in zip(frames, small, strict=True) if data}
    with MATPLOTLIB:
        return comparison.render(sides, thumbnails)


def _thumbnail_if_any(source: Source) -> bytes | None:
    with suppress(UnreadableError):
        return thumbnail(source)
    return None
