"""Webcams leave the standard Huffman tables out of their JPEGs, and some viewers cannot do without them."""

import functools
import io
from collections.abc import Iterator

from PIL import Image

_TABLES, _SCAN = 0xC4, 0xDA


def with_huffman_tables(jpeg: bytes) -> bytes:
    """The pixels stay the same. Anything that is not such a JPEG is returned as it is."""
    if jpeg.startswith(b"\xff\xd8"):
        for marker, start, _ in iter_jpeg_segments(jpeg):
            if marker == _TABLES:
                break
            if marker == _SCAN:
                return jpeg[:start] + _standard_tables() + jpeg[start:]
    return jpeg


def iter_jpeg_segments(jpeg: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the marker, start offset and end offset of each segment before the image data."""
    start = 2
    while jpeg[start : start + 1] == b"\xff" and start + 4 <= len(jpeg):
        end = start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])
        yield jpeg[start + 1], start, end
        start = end


@functools.cache
def _standard_tables() -> bytes:
    """libjpeg writes them unless it is asked to optimise."""
    Image.new("RGB", (8, 8)).save(sink := io.BytesIO(), "JPEG")
    sample = sink.getvalue()
    return b"".join(sample[start:end] for marker, start, end in iter_jpeg_segments(sample) if marker == _TABLES)
