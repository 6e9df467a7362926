"""The colours of a region of a background, and the light on it."""

import numpy as np
from numpy.typing import NDArray
from skimage.draw import polygon2mask

from labd.camouflage.patterns import Colors
from labd.core.photosim import Polygon
from labd.imaging.exposure import CLIPPED_FROM
from labd.imaging.reading import Rgb

GAMMA = 2.2


def colors_in(pixels: Rgb, region: Polygon) -> Colors:
    """Of the pixels whose centres it holds."""
    corners = np.array(region)[:, ::-1] - 0.5
    inside: NDArray[np.bool_] = polygon2mask(pixels.shape[:2], corners)  # type: ignore[no-untyped-call]
    return pixels[inside]


def gain(lit: Colors, reference: Colors) -> list[float]:
    """By what each channel's levels were multiplied when the light on the same surfaces changed."""
    usable = np.maximum(lit, reference) < CLIPPED_FROM
    usable |= ~usable.any(axis=0)
    after, before = (((each / 255) ** GAMMA).sum(axis=0, where=usable) for each in (lit, reference))
    return [round(float(each), 4) for each in ((after + 1e-9) / (before + 1e-9)) ** (1 / GAMMA)]
