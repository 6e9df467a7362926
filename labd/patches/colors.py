"""How a patch's colours change on the way through a printer, a light and a camera."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from labd.core.errors import InvalidError
from labd.figures import patch_colors
from labd.imaging.exposure import CLIPPED_FROM
from labd.imaging.prints import as_png
from labd.patches.colors_schema import UNITS, Channel, Colors, Distribution, Where
from labd.patches.printing_files import Named, read_patch, read_photo
from labd.patches.rectify import Pixels, interior, match, oriented, rectified, sides_px
from labd.patches.rectify_finding import find

Values = NDArray[np.float64]

RIM = 0.03
"""The share of the side that is left out along every edge, where the photo mixes in the background."""
MOST_SAMPLES = 1_000_000
BINS, HUE_BINS = 32, 36
LEAST_CHROMA = 0.5
"""Of 255, on average. With less, a picture has no hue to speak of."""
LEAST_RESULTANT = 0.1
"""Hues that cancel out further than this have no mean."""


@dataclass(frozen=True)
class Analysis:
    colors: Colors
    rectified_png: bytes
    figure: bytes


def analyse(patch: Named, photo: Named, where: Where, format: str = "png") -> Analysis:
    original, whole = read_patch(patch), read_photo(photo)
    typed = np.array(where.corners) if where.corners else None
    corners = find(original, whole) if typed is None else oriented(original, whole, typed, where.as_given)
    if corners is None:
        raise InvalidError('the patch was not found in the photo beyond doubt; give its corners, as "X,Y X,Y X,Y X,Y"')
    size = original.shape[1], original.shape[0]
    seen = np.dstack([rectified(whole, corners, size), original[..., 3:]])
    inside = np.flatnonzero(interior(original, size, round(RIM * min(size))))
    if not inside.size:
        raise InvalidError(f"{patch.name}: none of it is opaque away from its edges, so there is nothing to compare")
    if inside.size > MOST_SAMPLES:
        inside = np.random.default_rng(0).choice(inside, MOST_SAMPLES, replace=False)
    before, after = (each.reshape(-1, each.shape[2])[inside, :3] for each in (original, seen))
    colors = Colors(
        patch=patch.name,
        photo=photo.name,
        simulated=patch.virtual or photo.virtual,
        corners=corners.round(2).tolist(),
        match=match(original, whole, corners),
        photo_px=float(sides_px(corners).mean()),
        pixels=inside.size,
        clipped=float((after.max(axis=1) >= CLIPPED_FROM).mean()),
        channels=compare(before, after),
    )
    figure = patch_colors.encode(colors.model_dump(), UNITS, (original, seen, whole), format)
    return Analysis(colors, as_png(seen), figure)


def compare(before: Pixels, after: Pixels) -> dict[str, Channel]:
    """Each has a row of red, green and blue for each of the same points."""
    old, new = (
        np.asarray(cv2.cvtColor(each[None].astype(np.float32) / 255, cv2.COLOR_RGB2HSV)[0], float)
        for each in (before, after)
    )
    chromas = (np.ptp(each, axis=1).astype(float) for each in (before, after))
    channels = {"hue": _hues(old[:, 0], new[:, 0], *chromas)}
    for index, name in enumerate(("saturation", "value"), start=1):
        channels[name] = _linear(old[:, index] * 100, new[:, index] * 100, 100)
    for index, name in enumerate(("red", "green", "blue")):
        channels[name] = _linear(before[:, index].astype(float), after[:, index].astype(float), 255)
    return channels


def _linear(old: Values, new: Values, top: float) -> Channel:
    original, photo = (
        Distribution(
            mean=each.mean(), std=each.std(), shares=(np.histogram(each, BINS, (0, top))[0] / each.size).tolist()
        )
        for each in (old, new)
    )
    distance = np.abs(np.sort(old) - np.sort(new)).mean()
    return Channel(original=original, photo=photo, shift=(new - old).mean(), distance=distance)


def _hues(old: Values, new: Values, old_chroma: Values, new_chroma: Values) -> Channel:
    """A pixel counts by its chroma, since the hue of a grey or a black is noise."""
    original, photo = _around(old, old_chroma), _around(new, new_chroma)
    if min(old_chroma.mean(), new_chroma.mean()) < LEAST_CHROMA:
        return Channel(original=original, photo=photo, shift=None, distance=None)
    shift = _around(new - old, np.minimum(old_chroma, new_chroma)).mean
    # On a circle, the cheapest way to move one heap onto another is the line's, less its median flow.
    flow = np.cumsum(_shares(old, old_chroma, 3600) - _shares(new, new_chroma, 3600))
    distance = np.abs(flow - np.median(flow)).mean() * 360
    return Channel(original=original, photo=photo, shift=shift and (shift + 180) % 360 - 180, distance=distance)


def _around(degrees: Values, chroma: Values) -> Distribution:
    if chroma.mean() < LEAST_CHROMA:
        return Distribution(mean=None, std=None, shares=[0] * HUE_BINS)
    resultant = complex(np.average(np.exp(1j * np.radians(degrees)), weights=chroma))
    shares = _shares(degrees, chroma, HUE_BINS).tolist()
    if abs(resultant) < LEAST_RESULTANT:
        return Distribution(mean=None, std=None, shares=shares)
    spread = math.sqrt(max(0, -2 * math.log(abs(resultant))))
    return Distribution(mean=round(np.angle(resultant, deg=True), 4) % 360, std=math.degrees(spread), shares=shares)


def _shares(degrees: Values, chroma: Values, bins: int) -> Values:
    shares: Values = np.bincount(np.round(degrees * bins / 360).astype(int) % bins, chroma, bins) / chroma.sum()
    return shares
