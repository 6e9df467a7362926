"""Rank correlation, and the analysis of variance with every factor within participants."""

import itertools
from collections.abc import Iterator
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, stats

EXACT_UP_TO = 8
"""With so few pairs the usual t approximation is far out: it gives three pairs in order a p of 0."""
_ROUNDING = 1e-10


def spearman(x: NDArray[Any], y: NDArray[Any]) -> tuple[float, float] | tuple[None, None]:
    """r and its two-sided p, unless there are under three pairs or one side is constant."""
    # Means that are equal but for the order of their sums are ties.
    x, y = np.round(x, 10), np.round(y, 10)
    if len(x) < 3 or not np.ptp(x) or not np.ptp(y):
        return None, None
    r, p = stats.spearmanr(x, y)
    if len(x) <= EXACT_UP_TO:
        one, other = (stats.rankdata(each) - (len(x) + 1) / 2 for each in (x, y))
        p = np.mean(abs(one[_orders(len(x))] @ other) >= abs(one @ other))
    return float(r), float(p)


@cache
def _orders(count: int) -> NDArray[np.int64]:
    return np.array(list(itertools.permutations(range(count))))


class Test(NamedTuple):
    df: int
    df_error: int
    f: float | None = None
    p: float | None = None
    p_corrected: float | None = None
    partial_eta_squared: float | None = None


def anova(means: NDArray[np.float64]) -> Iterator[tuple[tuple[int, ...], Test]]:
    """`means` has an axis of participants, then one for each factor. Yields each set of factors with its test."""
    count, *levels = means.shape
    for size in range(1, len(levels) + 1):
        for effect in itertools.combinations(range(len(levels)), size):
            # A Helmert matrix's first row averages a factor out; the others are its orthonormal contrasts.
            parts = (
                linalg.helmert(each, full=True)[slice(1, None) if factor in effect else slice(1)]
                for factor, each in enumerate(levels)
            )
            yield effect, _test(means.reshape(count, -1) @ reduce(np.kron, parts).T, float(abs(means).max()))


def _test(scores: NDArray[np.float64], scale: float) -> Test:
    count, df = scores.shape
    df_error, spread = df * (count - 1), scores - scores.mean(0)
    if abs(spread).max() <= _ROUNDING * scale:
        return Test(df, df_error)
    explained, residual = count * np.sum(scores.mean(0) ** 2), np.sum(spread**2)
    f, epsilon = explained / residual * (count - 1), residual**2 / (df * np.sum((spread.T @ spread) ** 2))
    p, corrected = (float(stats.f.sf(f, df * each, df_error * each)) for each in (1, epsilon))
    return Test(df, df_error, float(f), p, corrected, float(explained / (explained + residual)))
