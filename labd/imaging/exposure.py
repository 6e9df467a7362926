"""How bright a picture is."""

from collections.abc import Iterable
from typing import Any

import cv2

from labd.imaging.reading import Rgb

CLIPPED_FROM = 254


def luma_of(channels: Iterable[Any]) -> Any:
    """By Rec. 601, of red, green and blue as numbers, arrays or tensors."""
    red, green, blue = channels
    return 0.299 * red + 0.587 * green + 0.114 * blue


def luma(pixels: Rgb) -> float:
    """The mean, from 0 to 255."""
    return float(luma_of(cv2.mean(pixels)[:3]))


def clipped(pixels: Rgb) -> float:
    """The share of pixels in which any channel has run out of range."""
    unclipped = cv2.inRange(pixels, (0,) * 3, (CLIPPED_FROM - 1,) * 3)
    return (unclipped.size - cv2.countNonZero(unclipped)) / unclipped.size
