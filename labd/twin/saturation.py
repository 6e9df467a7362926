"""A camera's saturation setting, which moves each channel away from the luma after the curve."""

from typing import TYPE_CHECKING

import numpy as np

from labd.imaging.exposure import luma_of
from labd.twin.numbers import FINE, Codes, Floats

if TYPE_CHECKING:
    from torch import Tensor

LEAST, MOST = 0.4, 3.0


def saturated[Planes: (Floats, Tensor)](planes: Planes, gain: float) -> Planes:
    """From the curve's pixel values to the camera's, with the channels first. They are not yet clipped."""
    if gain == 1:
        return planes
    planes = planes.clip(0, 255)
    luma: Planes = luma_of(planes)
    return gain * planes + (1 - gain) * luma


def undone(codes: Codes, channel: int, gain: float) -> Codes:
    """One channel as the curve gave it. Where the camera's is clipped, this is only a bound."""
    if gain == 1:
        return np.asarray(codes[channel])
    luma = luma_of(codes.astype(np.float32))
    return np.asarray(np.rint(luma + (codes[channel] - luma) / gain).clip(0, 255 * FINE), np.uint16)
