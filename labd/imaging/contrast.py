"""A picture without its lighting."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray


def local_contrast(grey: NDArray[Any], surround_px: float) -> NDArray[Any]:
    """Stays the same when the light gets brighter or falls from elsewhere. `grey` runs from 0 to 255."""
    logarithm = np.log(grey.astype(np.float32) + 32)
    return cv2.GaussianBlur(logarithm, (0, 0), 1) - cv2.GaussianBlur(logarithm, (0, 0), surround_px)
