"""How much boxes overlap. A box is x1, y1, x2, y2 along the last axis; the other axes broadcast."""

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]


def overlap(found: Reals, true: Reals, crowd: NDArray[np.bool_] | bool = False) -> Reals:
    """IoU; or, against a crowd, the share of the found box that lies inside it."""
    width = np.minimum(found[..., 2], true[..., 2]) - np.maximum(found[..., 0], true[..., 0])
    height = np.minimum(found[..., 3], true[..., 3]) - np.maximum(found[..., 1], true[..., 1])
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    whole = np.where(crowd, _area(found), _area(found) + _area(true) - shared)
    return np.asarray(shared / np.where(whole > 0, whole, 1))


def _area(boxes: Reals) -> Reals:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
