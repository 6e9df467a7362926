"""JPEG as a webcam sends it, whole or damaged."""

import random
import re

import cv2
from cv2.typing import MatLike

QUALITY = 82
BLOCK_PIXELS = 16
HUFFMAN_TABLE, START_OF_SCAN = 0xC4, 0xDA
RESTART_OR_END = re.compile(rb"\xff[\xd0-\xd7\xd9]")
DAMAGE = ("flagged", "cut_off", "missing_data")
DRAWINGS_KEPT = 3
COMMENT = b"SIMULATED by labd"
"""Every frame has it, so that a stored frame is marked as simulated and still has the hash in the truth log."""
QUANTIZATION_TABLE = b"\xff\xdb"


def encode(image: MatLike, huffman_tables: bool) -> tuple[bytes, bytes]:
    """The header and the scan. Each row of blocks in the scan stands alone."""
    blocks_per_row = -(-image.shape[1] // BLOCK_PIXELS)
    settings = [cv2.IMWRITE_JPEG_QUALITY, QUALITY, cv2.IMWRITE_JPEG_RST_INTERVAL, blocks_per_row]
    data = cv2.imencode(".jpg", image, settings)[1].tobytes()
    header, at, marker = data[:2], 2, 0
    while marker != START_OF_SCAN:
        marker, end = data[at + 1], at + 2 + int.from_bytes(data[at + 2 : at + 4])
        if huffman_tables or marker != HUFFMAN_TABLE:
            header += data[at:end]
        at = end
    comment_segment = b"\xff\xfe" + (len(COMMENT) + 2).to_bytes(2) + COMMENT
    return header.replace(QUANTIZATION_TABLE, comment_segment + QUANTIZATION_TABLE, 1), data[at:]


class RowBank:
    """Makes new scans of an unchanging picture without drawing it, from the rows of a few that differ in noise."""

    def __init__(self, rng: random.Random) -> None:
        self._random = rng
        self._scans: list[bytes] = []
        self._rows: list[list[bytes]] = []
        self._chosen: list[int] = []

    @property
    def full(self) -> bool:
        return len(self._scans) == DRAWINGS_KEPT

    def add(self, scan: bytes) -> None:
        self._scans = [*self._scans, scan][-DRAWINGS_KEPT:]
        self._rows = []

    def shuffled(self) -> bytes:
        if not self._rows:
            for scan in self._scans:
                ends = [marker.end() for marker in RESTART_OR_END.finditer(scan)]
                self._rows.append([scan[start:end] for start, end in zip([0, *ends], ends, strict=False)])
            self._chosen = [DRAWINGS_KEPT - 1] * len(self._rows[0])
        # No row comes from the same drawing twice running, so neighbouring frames share no noise.
        self._chosen = [(last + self._random.randrange(1, DRAWINGS_KEPT)) % DRAWINGS_KEPT for last in self._chosen]
        return b"".join(self._rows[drawing][row] for row, drawing in enumerate(self._chosen))


def damage(data: bytes, how: str, rng: random.Random) -> bytes:
    start = int(len(data) * rng.uniform(0.3, 0.7))
    if how == "cut_off":
        return data[:start]
    return data[:start].rstrip(b"\xff") + data[start + int(len(data) * rng.uniform(0.05, 0.25)) :]
