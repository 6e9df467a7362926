"""Finds the camera's curve and the light that each shot really had, together, on a sample of pixels.

It is a bundle adjustment: Gauss-Newton steps in what all pixels share, with each pixel's own responses eliminated.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from labd.imaging.exposure import luma_of
from labd.twin.curve import KNOTS, Curve, ceilings_of, from_srgb
from labd.twin.numbers import FINE, Codes, Floats
from labd.twin.pixels import BANDS, LEAST_SPREAD, Channel, Solution
from labd.twin.saturation import LEAST, MOST, saturated

MOST_STEPS = 30
INDEPENDENT_PIXELS = 100
"""What a sample is worth against the priors. Its errors are far from independent, however many pixels it has."""
FREEDOM = 1e4
"""A prior that held the responses back at all would be answered by bending the curve."""
ASTRAY = 1.15
"""A fit that ends this much worse than it has been goes back: with a camera unlike the model, steps can run away."""
CLEARLY = 3**2
"""The cost that a saturation has to save. A false one would hardly show in the scene, but would in a print."""
TOE = 3, 1.5, 0.4
"""How far the darkest slopes may stray together, in logarithms: sRGB has a straight toe, and a power has none."""
_COUNT = len(KNOTS)
_LIGHT = 3 * _COUNT + 1
"""The state is each channel's curve, the logarithm of the saturation, and from here on the light."""


@dataclass(frozen=True)
class Unknowns:
    """What is not known about the light of the shots."""

    amounts: Callable[[Floats], Floats]
    """From the unknowns to channels × shots × lights."""
    mean: Floats
    covariance: Floats
    shapes: Floats
    """For each channel, a first guess at `Channel.shape`."""
    colorful: bool
    """Whether the light's colour may differ from shot to shot, which alone shows the camera's saturation."""


@dataclass(frozen=True)
class Adjusted:
    channels: list[Channel]
    light: Floats
    """The unknowns."""
    cost: float
    """Twice the negative logarithm of its probability, give or take a constant."""


def adjust(unknowns: Unknowns, sample: Codes, may_saturate: bool) -> Adjusted:
    """`sample` is channels × shots × pixels. The saturation stays at 1 unless the pictures clearly show another."""
    plain = _adjusted(unknowns, sample, False)
    if not (may_saturate and unknowns.colorful):
        return plain
    vivid = _adjusted(unknowns, sample, True)
    return vivid if vivid.cost < plain.cost - CLEARLY else plain


def _adjusted(unknowns: Unknowns, sample: Codes, saturates: bool) -> Adjusted:
    mean = np.concatenate([np.zeros(3 * _COUNT + 1), unknowns.mean])
    # No picture tells a light that never changes from a black level, which would then drift.
    steady = (np.ptp(unknowns.amounts(unknowns.mean)[0], axis=0) == 0).any()
    prior = np.linalg.inv(block_diag(_curve_covariance(0.003 if steady else 0.03), 0.3**2, unknowns.covariance))
    state, spread, pace, last = mean.copy(), 20.0, 1.0, np.zeros(len(mean))
    ceilings, visited = ceilings_of(sample), []
    for _ in range(MOST_STEPS):
        channels, light = _channels(unknowns, state, spread, ceilings), state[_LIGHT:]
        nudged = np.array([unknowns.amounts(light + nudge) for nudge in np.eye(len(light)) * 1e-5])
        changes = (nudged.reshape(-1, *(amounts := unknowns.amounts(light)).shape) - amounts) / 1e-5
        normal, gradient = prior.copy(), prior @ (state - mean)
        solutions = [channel.solve(sample, FREEDOM) for channel in channels]
        # The model's own colour, not the camera's: noise in that would pass for saturation.
        predicted = np.array([each.predicted for each in solutions]).clip(0, 255)
        chroma = (predicted - luma_of(predicted)) * saturates
        for index, (channel, found) in enumerate(zip(channels, solutions, strict=True)):
            own = np.r_[index * _COUNT : (index + 1) * _COUNT, 3 * _COUNT : len(state)]
            more_normal, more_gradient = _reduced(channel, found, chroma[index], changes[:, index])
            normal[np.ix_(own, own)] += more_normal
            gradient[own] += more_gradient
        weighed, plain = _errors(channels, solutions, sample)
        visited.append((plain, weighed, state.copy()))
        step = -np.linalg.solve(normal + np.eye(len(state)), gradient)
        # Pixels that go in and out of clipping can make it swing between two states.
        pace = pace / 2 if step @ normal @ last < 0 else min(pace * 1.5, 1)
        last = step * min(pace, 0.7 / max(np.abs(step).max(), 1e-9))
        state += last
        before, spread = spread, max(weighed, LEAST_SPREAD)
        if last @ normal @ last < 0.3 and spread > 0.97 * before:
            break
    if plain > ASTRAY * max((best := min(visited, key=lambda each: each[0]))[0], LEAST_SPREAD):
        plain, spread, state = best
    cost = (state - mean) @ prior @ (state - mean) + 2 * INDEPENDENT_PIXELS * np.log(max(plain, LEAST_SPREAD))
    return Adjusted(_channels(unknowns, state, max(spread, 1.5), ceilings), state[_LIGHT:], float(cost))


def _curve_covariance(black: float) -> Floats:
    """Of each channel's black level, then the logarithm of its slope against sRGB's between each two knots."""
    apart = np.abs(np.subtract.outer(*[np.arange(_COUNT - 1)] * 2)) / 4
    slopes = 0.6**2 * (1 + apart) * np.exp(-apart) + 0.02**2 * np.eye(_COUNT - 1)
    slopes[: len(TOE), : len(TOE)] += np.outer(TOE, TOE)
    return np.kron(np.ones((3, 3)) + 0.2**2 * np.eye(3), block_diag([[black**2]], slopes))


def _channels(unknowns: Unknowns, state: Floats, spread: float, ceilings: list[float]) -> list[Channel]:
    curves = [
        Curve(srgb=np.cumsum([own[0], *(np.exp(own[1:].clip(-5, 5)) * np.diff(KNOTS) / 255)]).tolist(), ceiling=top)
        for own, top in zip(state[: 3 * _COUNT].reshape(3, -1), ceilings, strict=True)
    ]
    saturation = float(np.exp(state[3 * _COUNT]).clip(LEAST, MOST))
    parts = enumerate(zip(curves, unknowns.amounts(state[_LIGHT:]), unknowns.shapes, strict=True))
    return [Channel(number, saturation, *each, np.full(len(BANDS), spread)) for number, each in parts]


def _errors(channels: list[Channel], solutions: list[Solution], sample: Codes) -> tuple[float, float]:
    """The RMS error by each value's trust, and that of the picture as the camera shows it."""
    weighed = [np.average(each.error**2, weights=each.trust) ** 0.5 for each in solutions]
    made = saturated(np.array([each.predicted for each in solutions]), channels[0].saturation)
    made = made.clip(0, [[[each.curve.ceiling]] for each in channels])
    return float(np.mean(weighed)), float(np.mean(((made - sample / FINE) ** 2).mean((1, 2)) ** 0.5))


def _reduced(channel: Channel, found: Solution, chroma: Floats, changes: Floats) -> tuple[Floats, Floats]:
    """The normal matrix and gradient for one channel's curve, the saturation and the light."""
    root = np.sqrt(found.trust.T)
    at, srgb = found.predicted.T.clip(0, 255), np.array(channel.curve.srgb)
    encoded = np.interp(at, KNOTS, srgb)
    per_srgb = -found.slopes.T * (from_srgb(encoded + 1e-4) - from_srgb(encoded)) / 1e-4
    rises = (encoded[..., None] - srgb[:-1]).clip(0, np.diff(srgb))
    by_light = (found.responses.T @ changes.transpose(2, 1, 0).reshape(len(channel.shape), -1)).reshape(*at.shape, -1)
    by_curve = per_srgb[..., None] * np.insert(rises, 0, 1, axis=2)
    shared = np.dstack([by_curve, chroma.T, found.slopes.T[..., None] * by_light, found.error.T]) * root[..., None]
    crossed = channel.amounts.T @ (shared * (root * found.slopes.T)[..., None])
    width = shared.shape[2]
    flat = shared.reshape(-1, width)
    both = flat.T @ flat - crossed.reshape(-1, width).T @ (channel.doubt(found) @ crossed).reshape(-1, width)
    both *= INDEPENDENT_PIXELS / len(at)
    return both[:-1, :-1], both[:-1, -1]
