"""Arrays as the fit uses them, and as a twin's file holds them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Floats = NDArray[np.floating[Any]]
Codes = NDArray[np.uint16]
"""Pixel values in sixteenths of an 8-bit step, since a mean of frames is finer than one frame."""
FINE = 16
MOST_SETTINGS = 64
MOST_LIGHTS = 16
MOST_PIXELS = 3840 * 2160
MOST_RESPONSES = 40_000_000
"""Lights × pixels."""


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
