"""Recognises a video's container and checks that it is whole: FFmpeg reads one that was cut as a shorter video."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

from labd.imaging.reading import UnreadableError, opened

_MOV_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")
_STILL_BRANDS = (b"heic", b"heix", b"hevc", b"mif1", b"msf1", b"avif", b"avis", b"crx ")
"""Photos in MP4's container. FFmpeg would offer one tile or a thumbnail as a video."""
_SEGMENT = 0x18538067
_CLUSTER = 0x1F43B675


def demuxer(file: Path) -> str | None:
    """FFmpeg's name for the container, or None for a file that is in none of the three that can be checked."""
    with opened(file) as stream:
        head, size = stream.read(12), stream.seek(0, os.SEEK_END)
        if head[4:8] in _MOV_FIRST_BOXES and head[8:] not in _STILL_BRANDS:
            name, whole = "mov", _whole_mov(stream, size)
        elif head[:4] == b"\x1a\x45\xdf\xa3":
            name, whole = "matroska", _whole_matroska(stream, size)
        elif head[:4] == b"RIFF" and head[8:] == b"AVI ":
            name, whole = "avi", _whole_avi(stream, size)
        else:
            return None
    if not whole:
        raise UnreadableError(
            "the video is truncated, or its recording was never closed; copy it again from its source, "
            "or keep what there is with `ffmpeg -i FILE -c copy whole.mkv`"
        )
    return name


def _whole_mov(stream: BinaryIO, size: int) -> bool:
    start, last = 0, b""
    while start + 8 <= size:
        stream.seek(start)
        length, kind, long_length = struct.unpack(">I4sQ", stream.read(16).ljust(16, b"\xff"))
        length = {0: size - start, 1: long_length}.get(length, length)
        if not 8 <= length <= size - start:
            return kind not in (b"mdat", b"moov", b"moof")  # Some phones append data of their own.
        start, last = start + length, kind
    return last != b"moof"


def _whole_avi(stream: BinaryIO, size: int) -> bool:
    start = 0
    while start + 8 <= size:
        stream.seek(start)
        kind, length = struct.unpack("<4sI", stream.read(8))
        if kind != b"RIFF":
            break
        if not 0 < length <= size - start - 8:
            return False
        start += 8 + length + length % 2
    return True


def _whole_matroska(stream: BinaryIO, size: int) -> bool:
    """Return whether each element leads to the next, since FFmpeg skips a broken cluster in silence.

    A streaming recorder, such as a browser's, leaves the sizes of the segment and its clusters unknown. Their children
    are then checked instead, and the last one must end where the file ends.
    """
    stream.seek(0)
    end = None
    while stream.tell() < (end or size):
        kind, _ = _number(stream)
        marked, marker = _number(stream)
        stop = stream.tell() + marked - marker
        if kind in (_SEGMENT, _CLUSTER) and marked == 2 * marker - 1:  # A size of all ones means unknown.
            stop = end or size
            if stream.tell() >= stop:
                return False
        elif not kind or not marked or stop > (end or size):
            return False
        elif kind != _SEGMENT:
            stream.seek(stop)
        if kind == _SEGMENT:
            if end is not None:
                return False
            end = stop
    return end is not None


def _number(stream: BinaryIO) -> tuple[int, int]:
    """An EBML number with the bit that marks its length, and that bit; zeros where there is no number."""
    first = stream.read(1)
    if first in (b"", b"\0"):
        return 0, 0
    length = 9 - first[0].bit_length()
    return int.from_bytes((first + stream.read(length - 1)).ljust(length, b"\xff")), 1 << 7 * length
