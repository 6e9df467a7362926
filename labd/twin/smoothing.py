"""Carries what was measured at the captured settings over to others."""

from functools import cached_property

import numpy as np
from pydantic import Field

from labd.twin.numbers import MOST_SETTINGS, Floats, Stored

REACHES = (0.03, 0.1, 0.3, 1, 3)


def distances(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.linalg.norm(first[:, None] - second, axis=-1))


class Smoother(Stored):
    """A Gaussian process that passes through the measurements.

    They decide how far each one reaches: errors that wander slowly are carried over, and independent ones are not.
    """

    points: list[list[float]] = Field(min_length=1, max_length=MOST_SETTINGS)
    values: list[list[float]] = Field(min_length=1, max_length=MOST_SETTINGS)

    @cached_property
    def _weights(self) -> Floats:
        points, values = np.array(self.points), np.array(self.values)
        values = values - values.mean(0)
        apart, count = distances(points, points), len(points)
        kernels = np.array([np.exp(-apart / reach) + 1e-3 * np.eye(count) for reach in REACHES])
        weights = np.linalg.solve(kernels, values[None])
        evidence = -count / 2 * np.log((weights * values).sum(1) + 1e-12) - np.linalg.slogdet(kernels)[1][:, None] / 2
        shares = np.exp(evidence - evidence.max(0))
        return np.asarray(weights * (shares / shares.sum(0))[:, None])

    def at(self, point: Floats) -> Floats:
        near = np.exp(-distances(point[None], np.array(self.points)) / np.array(REACHES)[:, None])
        return np.asarray(np.mean(self.values, 0) + np.einsum("rp,rpv->v", near, self._weights))
