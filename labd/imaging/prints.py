"""What can be pasted: a file with its transparency, and the two control patches."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from labd.imaging.reading import read_rgba

GRAIN = 128
"""The most cells of noise to a side. Finer noise would reach a detector as flat grey."""


@lru_cache(maxsize=8)
def read_print(file: Path) -> NDArray[np.uint8]:
    """RGB, or RGBA if any of it is transparent. A stored file is named by its hash, so it is safe to keep."""
    return read_rgba(file)


def noise_like(patch: NDArray[np.uint8] | None, seed: int) -> NDArray[np.uint8]:
    """Uniform in each channel, with the patch's outline, and its pixels unless they are finer than `GRAIN`."""
    shape = patch.shape[:2] if patch is not None else (GRAIN, GRAIN)
    rows, columns = (np.arange(side) * min(GRAIN, max(shape)) // max(shape) for side in shape)
    cells = rows[-1] + 1, columns[-1] + 1, 3
    # From the generator's raw words, which NumPy promises never to change.
    words = np.asarray(np.random.PCG64(seed).random_raw(int(np.prod(cells))))
    return _outlined((words >> 56).astype(np.uint8).reshape(cells)[rows][:, columns], patch)


def grey_like(patch: NDArray[np.uint8] | None) -> NDArray[np.uint8]:
    return _outlined(np.full((*(patch.shape[:2] if patch is not None else (1, 1)), 3), 128, np.uint8), patch)


def _outlined(colors: NDArray[np.uint8], patch: NDArray[np.uint8] | None) -> NDArray[np.uint8]:
    return colors if patch is None else np.dstack([colors, patch[..., 3:]])


def as_png(pixels: NDArray[np.uint8]) -> bytes:
    order = cv2.COLOR_RGBA2BGRA if pixels.shape[2] == 4 else cv2.COLOR_RGB2BGR
    return cv2.imencode(".png", cv2.cvtColor(pixels, order))[1].tobytes()
