"""The mark by which an image file says that it is simulated, in its metadata and in its name."""

import io

from PIL.PngImagePlugin import putchunk

from labd.core.huffman import iter_jpeg_segments

MARK_TEXT = b"SIMULATED by labd"
"""The virtual bench's cameras write the same comment, so that their frames are stored with it."""
NAME_SUFFIX = "-simulated"

_JPEG_SIGNATURE = b"\xff\xd8"
_JPEG_APPLICATION_MARKERS = range(0xE0, 0xF0)
_JPEG_COMMENT = b"\xff\xfe" + (len(MARK_TEXT) + 2).to_bytes(2) + MARK_TEXT
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_HEADER_BYTES = 33


def add_simulation_mark(data: bytes) -> bytes:
    """Return a JPEG or PNG with `MARK_TEXT` as a comment, without decoding it.

    A file of another type, or one that already has the comment, is returned unchanged.
    """
    if data.startswith(_PNG_SIGNATURE):
        chunk = io.BytesIO()
        putchunk(chunk, b"tEXt", b"Comment\0" + MARK_TEXT)
        return _insert_once(data, _PNG_HEADER_BYTES, chunk.getvalue())
    if data.startswith(_JPEG_SIGNATURE):
        # JFIF and Exif require their segments to come first.
        for marker, offset, _ in iter_jpeg_segments(data):
            if marker not in _JPEG_APPLICATION_MARKERS:
                return _insert_once(data, offset, _JPEG_COMMENT)
    return data


def format_frame_file_name(frame_id: int, extension: str, simulated: bool) -> str:
    """Return a name such as `12.jpg`, or `12-simulated.jpg`."""
    return f"{frame_id}{NAME_SUFFIX if simulated else ''}.{extension}"


def _insert_once(data: bytes, offset: int, segment: bytes) -> bytes:
    return data if segment in data else data[:offset] + segment + data[offset:]
