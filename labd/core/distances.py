"""How far a patch is from a box."""

import numpy as np
from numpy.typing import NDArray


def gaps(corners: NDArray[np.float64], boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """From the edge of each patch (N × 4 × 2) to that of its box (N × 4), and 0 where they touch."""
    shapes = corners, boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    apart, nearest = np.zeros(len(boxes), bool), np.full(len(boxes), np.inf)
    for own, other in (shapes, shapes[::-1]):
        edges = (np.roll(own, -1, 1) - own)[:, :, None]
        to_own, to_other = (points[:, None] - own[:, :, None] for points in (own, other))
        # Two convex shapes are apart exactly if some edge of one has all of the other beyond it.
        inside, beyond = (edges[..., 0] * to[..., 1] - edges[..., 1] * to[..., 0] for to in (to_own, to_other))
        apart |= ((beyond.min(2) > inside.max(2)) | (beyond.max(2) < inside.min(2))).any(1)
        along = ((to_other * edges).sum(3) / np.maximum((edges**2).sum(3), 1e-12)).clip(0, 1)
        nearest = np.minimum(nearest, np.linalg.norm(to_other - along[..., None] * edges, axis=3).min((1, 2)))
    return np.where(apart, nearest, 0)
