"""The patch paper's two ways to take information out of a picture."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.spatial import KDTree

from labd.imaging.reading import Rgb

SAMPLE = 16_384
ROUNDS = 4
_CELL_BITS = 6


def blurred(pixels: Rgb, size_px: float) -> Rgb:
    """A Gaussian whose kernel is so wide, with OpenCV's deviation for that width, and mirrored edges."""
    if size_px <= 1:
        return pixels
    reach, sigma = int(size_px) // 2, 0.3 * ((size_px - 1) / 2 - 1) + 0.8
    offsets = np.arange(-reach, reach + 1)
    kernel = np.exp(-0.5 * (offsets / sigma) ** 2)
    # Under mirrored edges a symmetric kernel only scales each cosine, so the cost is the same at every size.
    wrapped = (np.bincount(offsets % (2 * side), kernel / kernel.sum(), 2 * side) for side in pixels.shape[:2])
    down, across = (fft.rfft(each).real[:-1] for each in wrapped)
    return _scaled(pixels, np.outer(down, across))


def low_frequencies(pixels: Rgb, cycles: float) -> Rgb:
    """An ideal filter: it keeps what has at most so many cycles per picture, in any direction."""
    down, across = (np.arange(side) / 2 for side in pixels.shape[:2])
    return _scaled(pixels, np.add.outer(down**2, across**2) <= cycles**2)


def _scaled(pixels: Rgb, gains: NDArray[np.generic]) -> Rgb:
    """With each cosine of the picture multiplied by its gain."""
    spectrum = fft.dctn(pixels.transpose(2, 0, 1).astype(np.float32, order="C"), axes=(1, 2), overwrite_x=True)
    spectrum *= gains.astype(np.float32)
    planes = fft.idctn(spectrum, axes=(1, 2), overwrite_x=True)
    return np.asarray(cv2.merge(list(planes.round(out=planes).clip(0, 255, out=planes).astype(np.uint8))), np.uint8)


def with_fewer_colors(pixels: Rgb, count: int) -> Rgb:
    """At most `count` colours, by k-means from a median cut. The same picture always gives the same ones."""
    flat = pixels.reshape(-1, 3)
    sample = flat[np.linspace(0, len(flat) - 1, min(len(flat), SAMPLE)).astype(np.intp)].astype(np.float64)
    palette = _cut(sample, count)
    for _ in range(ROUNDS if count > 16 else 3 * ROUNDS):  # A few colours have further to move, and cost less.
        nearest = KDTree(palette).query(sample)[1]
        members = np.bincount(nearest, minlength=len(palette))
        sums = np.stack([np.bincount(nearest, channel, len(palette)) for channel in sample.T], 1)
        palette = sums[members > 0] / members[members > 0, None]
    palette = palette.round()

    # Colours within four levels of each other are looked up together, which leaves some thousands to look up.
    shift = 8 - _CELL_BITS
    red, green, blue = (np.asarray(plane, np.uint8).ravel() >> shift for plane in cv2.split(pixels))
    cells = (red.astype(np.intp) << _CELL_BITS | green) << _CELL_BITS | blue
    used = np.flatnonzero(np.bincount(cells))
    middles = (np.stack(np.unravel_index(used, (2**_CELL_BITS,) * 3), 1) << shift) + (2**shift - 1) / 2
    table = np.zeros((2 ** (3 * _CELL_BITS), 3), np.uint8)
    table[used] = palette[KDTree(palette).query(middles)[1]]
    return table.take(cells, axis=0).reshape(pixels.shape)


def _cut(colors: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """Halves the groups that spread most, each at the mean of its widest channel, until there are `count`."""
    group = np.zeros(len(colors), np.intp)
    while True:
        members = np.bincount(group)
        means = np.stack([np.bincount(group, channel) for channel in colors.T], 1) / members[:, None]
        offsets = colors - means[group]
        spreads = np.stack([np.bincount(group, channel**2) for channel in offsets.T], 1)
        widest = spreads.max(axis=1)
        chosen = np.argsort(-widest, kind="stable")[: min(count - len(members), (len(members) + 1) // 2)]
        if not len(chosen := chosen[widest[chosen] > 1e-6]):
            return np.asarray(means)
        renamed = np.arange(len(members))
        renamed[chosen] = len(members) + np.arange(len(chosen))
        above = offsets[np.arange(len(colors)), spreads.argmax(axis=1)[group]] > 0
        group = np.where(above, renamed[group], group)
