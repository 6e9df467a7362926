"""Student's t intervals over independent units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

CONFIDENCE_LEVEL = 0.95
MIN_STANDARD_ERROR = 1e-7
"""Confidences are float32, so a smaller standard error is rounding and not scatter."""


@dataclass(frozen=True)
class Interval:
    low: float
    high: float


def compute_half_width(
    standard_error: ArrayLike, degrees_of_freedom: ArrayLike, level: float = CONFIDENCE_LEVEL
) -> NDArray[Any]:
    """Return the half width of each interval, or NaN where the units are too few or all equal.

    Equal units give no estimate of the scatter, and an interval of zero width would claim certainty.
    """
    error = np.asarray(standard_error, float)
    quantile = stdtrit(np.asarray(degrees_of_freedom, float), (1 + level) / 2)
    return np.where(error >= MIN_STANDARD_ERROR, error * quantile, np.nan)


def compute_mean_interval(values: Sequence[float]) -> Interval | None:
    """Return the interval of the mean of `values`, or None if they give no estimate of the scatter."""
    if len(values) < 2:
        return None
    return _build_interval(float(np.mean(values)), _compute_variance_of_mean(values), len(values) - 1)


def compute_welch_interval(first: Sequence[float], second: Sequence[float]) -> Interval | None:
    """Return the interval of the mean of `first` minus that of `second`, for independent samples."""
    if min(len(first), len(second)) < 2:
        return None
    first_variance = _compute_variance_of_mean(first)
    second_variance = _compute_variance_of_mean(second)
    variance = first_variance + second_variance
    if not variance:
        return None
    degrees_of_freedom = variance**2 / (first_variance**2 / (len(first) - 1) + second_variance**2 / (len(second) - 1))
    return _build_interval(float(np.mean(first) - np.mean(second)), variance, degrees_of_freedom)


def _compute_variance_of_mean(values: Sequence[float]) -> float:
    return float(np.var(values, ddof=1)) / len(values)


def _build_interval(centre: float, variance: float, degrees_of_freedom: float) -> Interval | None:
    half_width = float(compute_half_width(math.sqrt(variance), degrees_of_freedom))
    return None if math.isnan(half_width) else Interval(centre - half_width, centre + half_width)
