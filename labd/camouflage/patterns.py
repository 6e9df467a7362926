"""Patterns in the colours of a background (the camouflage paper, section 3.1)."""

import cv2
import numpy as np
from numpy.typing import NDArray

from labd.imaging.reading import Rgb

Colors = NDArray[np.uint8]
"""One row of red, green and blue for each pixel."""
SIDE_PX = 512
"""A power of two, so that its pixels can be halved all the way down."""


def pink_noise(seed: int) -> NDArray[np.float64]:
    """Three independent bands that tile, each with random phases and an amplitude of 1/f."""
    frequency = np.hypot(np.fft.fftfreq(SIDE_PX)[:, None], np.fft.rfftfreq(SIDE_PX))
    frequency[0, 0] = np.inf
    white = np.fft.rfft2(np.random.default_rng(seed).standard_normal((3, SIDE_PX, SIDE_PX)))
    return np.moveaxis(np.fft.irfft2(white / abs(white) / frequency), 0, -1)


def transferred(noise: NDArray[np.float64], colors: Colors, seed: int) -> Rgb:
    """`noise` with the three-dimensional histogram of `colors`.

    Both sets of pixels are halved at their medians, again and again, along whichever principal axis the colours spread
    most; a band of the noise stands for each axis. Each pixel ends beside one real colour and takes it, so no colour is
    invented, as it would be by matching each channel alone.
    """
    bands = noise.reshape(-1, 3)
    sample = colors[np.resize(np.random.default_rng(seed).permutation(len(colors)), len(bands))]
    _, axes = np.linalg.eigh(np.cov(sample.T))
    axes = axes * np.where(axes.sum(axis=0) < 0, -1, 1)  # Their signs are LAPACK's choice.
    along = sample @ axes
    pixel = color = np.arange(len(bands))[None]
    while pixel.shape[1] > 1:
        widest = along[color].var(axis=1).argmax(axis=1)[:, None]
        pixel, color = _halved(pixel, bands[pixel, widest]), _halved(color, along[color, widest])
    result = np.empty_like(sample)
    result[pixel[:, 0]] = sample[color[:, 0]]
    return result.reshape(noise.shape)


def plain(color: NDArray[np.floating] | tuple[int, int, int]) -> Rgb:
    return np.full((SIDE_PX, SIDE_PX, 3), np.round(color), np.uint8)


def tiled(pattern: Rgb, size: tuple[int, int], share: float, exact: bool) -> Rgb:
    """Over a height and a width, each tile `share` of that height. An `exact` pattern keeps its colours unblended."""
    down = max(round(size[0] * share), 1)
    across = max(round(down * pattern.shape[1] / pattern.shape[0]), 1)
    if down < len(pattern) and not exact:
        pattern = np.asarray(cv2.resize(pattern, (across, down), interpolation=cv2.INTER_AREA), np.uint8)
    rows = (np.arange(size[0]) % down) * pattern.shape[0] // down
    columns = (np.arange(size[1]) % across) * pattern.shape[1] // across
    return np.asarray(pattern[rows[:, None], columns])


def _halved(groups: NDArray[np.int_], keys: NDArray[np.float64]) -> NDArray[np.int_]:
    """Each row becomes two: its members with the lower keys, then those with the higher."""
    return np.take_along_axis(groups, keys.argsort(axis=1, kind="stable"), 1).reshape(2 * len(groups), -1)
