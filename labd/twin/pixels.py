"""Each pixel's response to each light, given the camera's curve and how much of each light every shot had."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from labd.twin.curve import Curve
from labd.twin.numbers import FINE, Codes, Floats
from labd.twin.saturation import saturated, undone

WHITE, BLACK = 252 / 255, FINE
"""Beyond this share of the ceiling, or this value, a pixel only bounds the light: noise and JPEG move a clipped one."""
BRIGHT = 230 / 255
"""Film and some sensors fill up this early, so such a value counts only if the other shots leave it unclipped."""
ROUNDS = 3
BANDS = np.array([0, 8, 20, 45, 90, 140, 200, 255], float)
LEAST_SPREAD = 0.3
"""Of rounding to 8 bits."""
CHUNK = 4096
_EVERY_CODE = np.arange(255 * FINE + 1) / FINE


@dataclass(frozen=True)
class Solution:
    responses: Floats
    """Lights × pixels."""
    predicted: Floats
    """Shots × pixels, as pixel values that are not yet clipped."""
    error: Floats
    clipped: np.ndarray
    slopes: Floats
    trust: Floats
    """The inverse variance of each pixel value; next to nothing for one that is rightly clipped."""
    sizes: Floats
    """Each pixel's overall brightness, squared."""


@dataclass(frozen=True)
class Channel:
    number: int
    """0 is red."""
    saturation: float
    curve: Curve
    amounts: Floats
    """Shots × lights."""
    shape: Floats
    """Lights × lights: how a pixel's responses go together, whatever its brightness. Lamps that stand in one place
    light a scene almost alike, and knowing that keeps noise from being taken for a difference between them."""
    spread: Floats
    """How far a pixel value strays from the model, at each of `BANDS`."""

    def solve(self, shown: Codes, freedom: float = 1) -> Solution:
        """`shown` is channels × shots × pixels. `freedom` widens `shape`."""
        codes, top = undone(shown, self.number, self.saturation), self.curve.ceiling
        index, seen = codes.astype(np.intp), codes.astype(np.float32) / FINE
        white = np.maximum(codes, shown[self.number]) >= round(WHITE * top * FINE)
        black = np.minimum(codes, shown[self.number]) <= BLACK
        bright, light = white | (codes >= round(BRIGHT * top * FINE)), self.curve.light.take(index)
        trusted = (np.interp(_EVERY_CODE, BANDS, self.spread) ** -2).astype(np.float32)
        root = np.linalg.cholesky(self.shape)
        design = self.amounts @ root
        typical, count = np.linalg.norm(design, axis=1).astype(np.float32) + 1e-12, len(root)
        pairs = (design[:, :, None] * design[:, None]).reshape(len(design), -1).T

        weights = trusted.take(index) * self.curve.slope.take(index) ** 2
        unclipped = weights * ~bright
        known = typical**2 @ unclipped + 1e-12
        size = np.maximum(typical @ (unclipped * light) / known, (light * bright / typical[:, None]).max(0))
        # Dim shots weigh most in that mean, and under a coloured lamp would hold a bright one down.
        surely = ((light - 3 / np.sqrt(weights)) / typical[:, None]).max(0)
        sizes = (np.maximum(size, surely) ** 2 + 1 / (typical**2 @ weights + 1e-12)).astype(np.float64) * freedom
        free, fitted = bright, np.maximum(light, typical[:, None] * size)
        for _ in range(ROUNDS):
            # A clipped value is held loosely where it is, so that `shape` does not draw it back under the limit.
            loose = 4 / (fitted * fitted + np.outer(typical**2, (sizes / freedom).astype(np.float32)) * ~bright + 1e-20)
            held = np.where(free, np.minimum(loose, weights), weights).astype(np.float64)
            normal = pairs @ held
            normal[:: count + 1] += 1 / sizes
            own = _solved(normal.reshape(count, count, -1), design.T @ (held * np.where(free, fitted, light)))
            fitted = (design @ own).astype(np.float32)
            predicted = self.curve.codes(fitted)
            error = predicted - seen
            # The slope halfway stands for the chord, so that what is least is the error in pixel values.
            between = ((predicted + seen) * (FINE / 2)).clip(0, 255 * FINE).astype(np.intp)
            free = (white & (error > 0)) | (bright & (predicted > top)) | (black & (error < 0))
            slopes, trust = self.curve.slope.take(between), trusted.take(between)
            trust /= np.sqrt(1 + error * error * trust / 9)
            weights = trust * slopes * slopes
        trust[free] *= 1e-8
        return Solution(root @ own, predicted, error, white | black, slopes, trust, sizes)

    def responses(self, shots: Sequence[Codes]) -> Floats:
        """Of whole pictures, each channels × pixels, a piece at a time."""
        starts = range(0, shots[0].shape[1], CHUNK)
        pieces = (self.solve(np.stack([each[:, start : start + CHUNK] for each in shots], 1)) for start in starts)
        return np.concatenate([piece.responses.astype(np.float32) for piece in pieces], axis=1)

    def doubt(self, solution: Solution) -> Floats:
        """Pixels × lights × lights: the covariance of the responses."""
        pairs = (self.amounts[:, :, None] * self.amounts[:, None]).reshape(len(self.amounts), -1)
        normal = ((solution.trust * solution.slopes**2).T @ pairs).reshape(-1, *self.shape.shape)
        return np.linalg.inv(normal + np.linalg.inv(self.shape) / solution.sizes[:, None, None])


def developed(channels: Sequence[Channel], lights: Iterable[Floats]) -> Floats:
    """From each channel's light to the camera's pixel values, with the channels first. They are not yet clipped."""
    planes = np.array([each.curve.codes(light) for each, light in zip(channels, lights, strict=True)])
    return saturated(planes, channels[0].saturation)


def _solved(normal: Floats, right: Floats) -> Floats:
    """Gaussian elimination with the pixels on the last axis, many times quicker than LAPACK for such small systems."""
    count = len(right)
    for row in range(count - 1):
        shares = normal[row + 1 :, row] / normal[row, row]
        normal[row + 1 :, row + 1 :] -= shares[:, None] * normal[row, row + 1 :]
        right[row + 1 :] -= shares * right[row]
    for row in reversed(range(count)):
        right[row] /= normal[row, row]
        right[:row] -= normal[:row, row] * right[row]
    return right


def learnt(channel: Channel, single: Codes, smooth: Codes, rounds: int = 6) -> Channel:
    """With the scene's own `shape` and `spread`, by expectation maximisation on a sample.

    The shape comes from means of neighbouring pixels, which have little noise, and the spread from single pixels.
    """
    start = channel.shape
    for _ in range(rounds):
        quiet = replace(channel, spread=np.maximum(channel.spread / 4, LEAST_SPREAD / 2))
        found = quiet.solve(smooth)
        own = found.responses / np.sqrt(found.sizes)
        shape = own @ own.T / own.shape[1] + (quiet.doubt(found) / found.sizes[:, None, None]).mean(0)
        channel = replace(channel, shape=shape * np.trace(start) / np.trace(shape) + 1e-7 * start)
        channel = replace(channel, spread=_spread(channel, single))
    return channel


def _spread(channel: Channel, codes: Codes) -> Floats:
    found = channel.solve(codes)
    variances = ((channel.doubt(found) @ channel.amounts.T) * channel.amounts.T).sum(1).T
    usable = ~found.clipped & (found.predicted <= channel.curve.ceiling)
    left = (1 - variances * found.trust * found.slopes**2).clip(0, 1)[usable]
    squares = np.minimum(found.error**2, 30**2)[usable]
    band = np.rint(np.interp(found.predicted[usable], BANDS, np.arange(len(BANDS)))).astype(int)
    sums, counts = (np.bincount(band, each, len(BANDS)) for each in (squares, left))
    overall = (sums.sum() + 4) / (counts.sum() + 1)
    return np.asarray(np.maximum(np.sqrt((sums + 20 * overall) / (counts + 20)), LEAST_SPREAD))
