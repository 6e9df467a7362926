"""The bounding boxes of Label Studio's brush and bitmask regions."""

import base64
import io

from PIL import Image, UnidentifiedImageError

from labd.core.errors import InvalidError
from labd.labels.labelled import Point

_CHANNEL_COUNT = 4
_MAX_BITMASK_PIXELS = 80_000_000


class _BitReader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offset = 0

    def read_bits(self, bit_count: int) -> int:
        """Return the next `bit_count` bits as an unsigned big-endian integer."""
        start = self._offset // 8
        self._offset += bit_count
        end = (self._offset + 7) // 8
        if end > len(self._data):
            raise InvalidError("its rle data is truncated; export it again")
        return (int.from_bytes(self._data[start:end]) >> (end * 8 - self._offset)) % (1 << bit_count)


def compute_brush_corners(rle: bytes, width: int, height: int) -> list[Point]:
    """Return the corners of the box around a run-length encoded RGBA mask, or no points if it is empty."""
    reader = _BitReader(rle)
    value_count = reader.read_bits(32)
    if value_count != width * height * _CHANNEL_COUNT:
        raise InvalidError(f"its rle data is not a mask of {width} × {height} pixels; export it again")
    value_bits = reader.read_bits(5) + 1
    length_bits = [reader.read_bits(4) + 1 for _ in range(4)]
    columns: set[int] = set()
    rows: set[int] = set()
    index = 0
    while index < value_count:
        is_repeated = reader.read_bits(1)
        length = reader.read_bits(length_bits[reader.read_bits(2)]) + 1
        for run_length in [length] if is_repeated else [1] * length:
            # Alpha is the last channel, so a run covers the pixels whose last value it includes.
            pixels = range(index // _CHANNEL_COUNT, (index + run_length) // _CHANNEL_COUNT)
            if reader.read_bits(value_bits) and pixels:
                first_row, first_column = divmod(pixels[0], width)
                last_row, last_column = divmod(pixels[-1], width)
                rows.update((first_row, last_row))
                columns.update((first_column, last_column) if first_row == last_row else (0, width - 1))
            index += run_length
    return [(min(columns), min(rows)), (max(columns) + 1, max(rows) + 1)] if rows else []


def compute_bitmask_corners(data_url: str, width: int, height: int) -> list[Point]:
    """Return the corners of the box around a PNG's opaque pixels, on an image of `width` × `height`."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(data_url.rpartition(",")[2])), formats=["PNG"]) as mask:
            if mask.width * mask.height > _MAX_BITMASK_PIXELS:
                raise ValueError(f"it has more than {_MAX_BITMASK_PIXELS:,} pixels")
            bounds = mask.convert("RGBA" if mask.has_transparency_data else "L").getbbox()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = "it is not a PNG" if isinstance(error, UnidentifiedImageError) else error
        raise InvalidError(f"its imageDataURL cannot be decoded ({reason}); export it again") from None
    if not bounds:
        return []
    return [(x * width / mask.width, y * height / mask.height) for x, y in (bounds[:2], bounds[2:])]
