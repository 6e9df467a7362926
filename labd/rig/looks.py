"""A camera as a light meter.

A frame is reduced to a grid of cells, and two grids are compared by the median over cells. That ignores noise and
anything small that moves, and resolves a change of light well under one dimmer step.
"""

import base64
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from labd.imaging.exposure import luma_of
from labd_drivers.camera import Frame

Cells = NDArray[np.float32]
"""Rows × columns × RGB, in the camera's own 0 to 255."""

ROWS, COLUMNS = 18, 32
GAMMA = 2.2
"""Only a scale for differences, so it need not be the camera's true curve."""
BLACK, DIM, CLIPPING = 4, 40, 240
_NOISE_FLOOR = 64
"""Below this, black level and JPEG's rounding outweigh the light, so a difference is not magnified any further."""


@dataclass(frozen=True)
class Sample:
    frame: Frame
    cells: Cells | None
    """None for a damaged frame."""


@dataclass(frozen=True)
class Look:
    """What the instruments made of one steady light."""

    cells: dict[str, Cells]
    lux: float | None
    """The first sensor's own figure, with no correction."""

    @property
    def sighted(self) -> bool:
        return any(map(sighted, self.cells.values()))

    def to_json(self) -> dict[str, Any]:
        packed = {
            name: base64.b64encode((cells * 256).round().astype("<u2").tobytes()).decode()
            for name, cells in self.cells.items()
        }
        return {"cells": packed, "lux": self.lux}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Look:
        unpacked = {name: np.frombuffer(base64.b64decode(text), "<u2") for name, text in data["cells"].items()}
        cells = {name: flat.reshape(ROWS, COLUMNS, 3).astype(np.float32) / 256 for name, flat in unpacked.items()}
        return cls(cells, data["lux"])  # type: ignore[arg-type]


def pixels(frame: Frame, small: bool = False) -> NDArray[Any] | None:
    """RGB, or None if the frame does not decode. `small` allows an eighth of the size, which is much quicker."""
    if frame.damaged:
        return None
    if frame.format == "bgr":
        return cv2.cvtColor(
            np.frombuffer(frame.data, np.uint8).reshape(frame.height, frame.width, 3), cv2.COLOR_BGR2RGB
        )
    # Not OpenCV's decoder, which prints what it finds wrong with a JPEG instead of telling its caller.
    decode = partial(simplejpeg.decode_jpeg, frame.data, min_width=COLUMNS if small else 0)
    try:
        try:
            return np.asarray(decode(strict=True))
        except ValueError as error:
            if "extraneous bytes" not in str(error):  # Healthy webcams pad their frames.
                raise
            return np.asarray(decode(strict=False))
    except ValueError:
        return None


def sample(frame: Frame) -> Sample:
    image = pixels(frame, small=True)
    if image is None:
        return Sample(frame, None)
    cells = cv2.resize(image.astype(np.float32), (COLUMNS, ROWS), interpolation=cv2.INTER_AREA)
    return Sample(frame, np.asarray(cells, np.float32))


def _changes(before: Cells, after: Cells) -> list[NDArray[Any]]:
    """For each channel that can tell, the relative change of light in each cell that can."""
    change = GAMMA * (after - before) / np.maximum((after + before) / 2, _NOISE_FLOOR)
    usable = (np.minimum(before, after) < CLIPPING) & (np.maximum(before, after) > BLACK)
    return [change[..., c][usable[..., c]] for c in range(3) if usable[..., c].mean() >= 0.05]


def shifts(before: Cells, after: Cells) -> list[float]:
    """The relative change of light in each channel that is neither clipped nor black."""
    return [float(np.median(changes)) for changes in _changes(before, after)]


def shift(before: Cells, after: Cells) -> float:
    """The largest of `shifts`, with its sign; 0 for a camera that is blind."""
    return max(shifts(before, after), key=abs, default=0.0)


def scatter(before: Cells, after: Cells) -> float:
    """How much a typical cell differs, either way: large once the scene is another."""
    return max((float(np.median(np.abs(changes))) for changes in _changes(before, after)), default=0.0)


def sighted(cells: Cells) -> bool:
    """Whether enough of the picture is well enough exposed to show a change of a few percent."""
    return bool((((cells >= DIM) & (cells < CLIPPING)).mean(axis=(0, 1)) >= 0.1).any())


def featureless(cells: Cells) -> bool:
    """So clipped, black or flat that a healthy camera can send the same bytes twice."""
    alive = (cells > 2 * BLACK) & (cells < 250)
    return bool(alive.mean() < 0.02 or np.ptp(cells, axis=(0, 1)).max() < 4)


def linear(cells: Cells) -> Cells:
    return np.asarray((cells / 255) ** GAMMA, np.float32)


def luma(cells: Cells) -> float:
    return float(luma_of(cells.mean(axis=(0, 1)).tolist()))
