"""How much light a colour bulb gives at a level and colour that were not captured.

A bulb mixes a colour from its LEDs and scales the mix to some limit: the fullest LED, the total power, a luminance. Its
maker says none of this, so each rule is fitted, with a smooth remainder, and weighed by how well it explains the shots.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import product
from typing import Literal

import numpy as np
from pydantic import Field

from labd.twin.numbers import MOST_SETTINGS, Floats, Stored
from labd.twin.smoothing import distances

Limit = Literal["fullest", "total", "between", "luminance"]
_NORMS: dict[Limit, float] = {"fullest": np.inf, "total": 1, "between": 2, "luminance": 0}
_LEDS = np.array([0.69, 0.30, 0.20, 0.70, 0.14, 0.05, 0, 0, 0])
_LED_SPREADS = np.array([0.03, 0.02, 0.07, 0.07, 0.02, 0.02, 0.7, 0.7, 0.7])
"""The x and y of common red, green and blue LEDs, then the logarithms of their strengths."""
REPEATABILITY = 0.01
MOST_RULES = 12


def trend(points: Floats) -> Floats:
    """A point is x, y and the level from 0 to 1. Dimmers are roughly exponential, over about two decades."""
    return 4.6 * (points[:, 2] - 1)


def kernel(first: Floats, second: Floats, by_color: float, by_level: float) -> Floats:
    """Of the logarithm of the light. Its term in the logarithm of the level lets a dimmer be linear, or a power."""
    levels = [np.c_[np.full(len(each), 3), 3 * (each[:, 2] - 1), 0.7 * np.log(each[:, 2])] for each in (first, second)]
    colors, steps = distances(first[:, :2], second[:, :2]) / 0.12, distances(first[:, 2:], second[:, 2:]) / 0.25
    rough = by_color**2 * (1 + colors) * np.exp(-colors) + by_level**2 * (1 + steps) * np.exp(-steps)
    return np.asarray(levels[0] @ levels[1].T + rough)


class Rule(Stored):
    limit: Limit
    leds: list[float] = Field(min_length=9, max_length=9)
    """In spreads from the usual."""
    by_color: float
    by_level: float
    weights: list[float]
    share: float


class Bulb(Stored):
    points: list[list[float]] = Field(min_length=1, max_length=MOST_SETTINGS)
    rules: list[Rule] = Field(min_length=1, max_length=MOST_RULES)

    @classmethod
    def fit(cls, points: Floats, logs: Floats) -> Bulb:
        """`logs` has the logarithm of X + Y + Z at each point."""
        found = [
            _fitted(points, logs, limit, by_color, by_level, start)
            for limit, by_color, by_level in product(_NORMS, (0.01, 0.06, 0.3), (0.01, 0.15))
            # The fullest LED changes with the colour, which gives that rule several minima.
            for start in (np.eye(9)[6:] if limit == "fullest" else np.zeros((1, 9)))
        ]
        best = sorted(found, key=lambda each: -each[0])[:MOST_RULES]
        shares = np.exp([evidence - best[0][0] for evidence, _ in best])
        rules = [
            rule.model_copy(update={"share": float(s)})
            for (_, rule), s in zip(best, shares / shares.sum(), strict=True)
        ]
        return cls(points=points.tolist(), rules=rules)

    @cached_property
    def _points(self) -> Floats:
        return np.array(self.points)

    def log_light(self, points: Floats) -> Floats:
        total = trend(points)
        for rule in self.rules:
            rest = kernel(points, self._points, rule.by_color, rule.by_level) @ rule.weights
            total = total + rule.share * (_limited(points, rule.limit, np.array([rule.leds]))[0] + rest)
        return total


def _limited(points: Floats, limit: Limit, leds: Floats) -> Floats:
    """Sets of LEDs × points."""
    if limit == "luminance":
        return np.tile(-np.log(points[:, 1]), (len(leds), 1))
    own = _LEDS + _LED_SPREADS * leds
    x, y = own[:, 0:6:2], own[:, 1:6:2]
    wanted = np.array([points[:, 0], points[:, 1], 1 - points[:, 0] - points[:, 1]])
    mix = np.linalg.solve(np.stack([x, y, 1 - x - y], 1), wanted[None]).clip(0)
    return np.asarray(np.log(mix.sum(1) / np.linalg.norm(mix / np.exp(own[:, 6:, None]), _NORMS[limit], axis=1)))


def _fitted(
    points: Floats, logs: Floats, limit: Limit, by_color: float, by_level: float, start: Floats
) -> tuple[float, Rule]:
    """With the logarithm of its evidence, by Laplace's approximation."""
    root = np.linalg.cholesky(kernel(points, points, by_color, by_level) + REPEATABILITY**2 * np.eye(len(points)))
    whiten, rest = np.linalg.inv(root), logs - trend(points)
    leds, errors, slopes = _least(lambda tried: np.c_[(rest - _limited(points, limit, tried)) @ whiten.T, tried], start)
    evidence = -errors @ errors / 2 - np.log(root.diagonal()).sum() - np.linalg.slogdet(slopes @ slopes.T)[1] / 2
    weights = (whiten.T @ errors[: len(points)]).tolist()
    rule = Rule(limit=limit, leds=leds.tolist(), by_color=by_color, by_level=by_level, weights=weights, share=1)
    return float(evidence - (np.log(3) if limit == "fullest" else 0)), rule


def _least(errors_of: Callable[[Floats], Floats], at: Floats) -> tuple[Floats, Floats, Floats]:
    """Gauss-Newton. It asks for many points in one call, which makes it twenty times quicker here than SciPy's."""
    for _ in range(25):
        around = errors_of(at + np.vstack([np.zeros(len(at)), 1e-5 * np.eye(len(at))]))
        reached, errors, slopes = at, around[0], (around[1:] - around[0]) / 1e-5
        tried = (at - np.outer(0.5 ** np.arange(8), np.linalg.solve(slopes @ slopes.T, slopes @ errors))).clip(-4, 4)
        costs = (errors_of(tried) ** 2).sum(1)
        if costs.min() > errors @ errors - 0.01:
            break
        at = tried[costs.argmin()]
    return reached, errors, slopes
