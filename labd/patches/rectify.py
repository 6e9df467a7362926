"""Cuts a patch out of a photo by its corners, and tells which way up it is. Pixel (0, 0) covers 0 to 1 in x and y."""

import math
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from labd.core.errors import InvalidError

Pixels = NDArray[np.uint8]
Reals = NDArray[np.float32]
Quad = NDArray[np.float64]
"""Four points."""

SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
SMALLEST_PX = 8
COARSE_PX = 24
"""A grid so coarse that a corner may be a few percent off."""
LEAST_MATCH, TIE = 0.45, 0.02


def sides_px(corners: Quad) -> NDArray[np.float64]:
    return np.hypot(*(corners - np.roll(corners, -1, axis=0)).T)  # type: ignore[no-any-return]


def homography(source: Quad, target: Quad) -> NDArray[np.float64]:
    """OpenCV counts from the middle of the first pixel."""
    return np.asarray(cv2.getPerspectiveTransform(np.float32(source - 0.5), np.float32(target - 0.5)), np.float64)  # type: ignore[call-overload]


def rectified(photo: Pixels, corners: Quad, size: tuple[int, int]) -> Pixels:
    """Where the photo has more pixels than `size`, they are averaged, so that fine patterns do not alias."""
    top, right, bottom, left = sides_px(corners)
    fine = (
        size[0] * math.ceil(max(top, bottom) / size[0] - 0.01),
        size[1] * math.ceil(max(left, right) / size[1] - 0.01),
    )
    fine = max(fine[0], size[0]), max(fine[1], size[1])
    warped = cv2.warpPerspective(photo, homography(corners, SQUARE * fine), fine, borderMode=cv2.BORDER_REPLICATE)
    return cast(Pixels, cv2.resize(warped, size, interpolation=cv2.INTER_AREA))


def interior(patch: Pixels, size: tuple[int, int], margin: int) -> NDArray[np.bool_]:
    """On a grid of this size, what is opaque and `margin` cells from any edge, where the background bleeds in."""
    alpha = patch[..., 3] if patch.shape[2] == 4 else np.full((1, 1), 255, np.uint8)
    opaque = (cv2.resize(alpha, size, interpolation=cv2.INTER_AREA) >= 250).astype(np.uint8)
    kernel = np.ones((2 * margin + 1,) * 2, np.uint8)
    return np.asarray(cv2.erode(opaque, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=[0]), bool)


def match(patch: Pixels, photo: Pixels, corners: Quad, side: int = COARSE_PX) -> float | None:
    """The correlation of the two patterns on a square grid, whatever the light's colour and slope. None if plain."""
    inside = interior(patch, (side, side), math.ceil(side / COARSE_PX))
    if not inside.any():
        return None
    ours = detail(cv2.resize(np.float32(patch[..., :3]), (side, side), interpolation=cv2.INTER_AREA), inside)  # type: ignore[call-overload]
    theirs = detail(rectified(photo, corners, (side, side)).astype(np.float32), inside)
    if ours.std() < 0.2:
        return None
    return float((ours * theirs).mean(axis=0).sum() / max((ours.std(axis=0) * theirs.std(axis=0)).sum(), 1e-3))


def detail(picture: Reals, inside: NDArray[np.bool_]) -> Reals:
    """Each channel without its finest grain and its broad shading, as a row for each cell that is inside."""
    weight = np.repeat(inside[..., None], picture.shape[2], axis=2).astype(np.float32)
    fine, broad = (
        cv2.GaussianBlur(picture * weight, (0, 0), sigma)[inside] / cv2.GaussianBlur(weight, (0, 0), sigma)[inside]
        for sigma in (0.9, 3.5)
    )
    return cast(Reals, (fine - broad - (fine - broad).mean(axis=0)).reshape(-1, picture.shape[2]))


def is_within(corners: Quad, photo: Pixels) -> bool:
    return bool((corners >= -1).all() and (corners <= np.add(photo.shape[1::-1], 1)).all())


def is_convex(corners: Quad) -> bool:
    edges = np.roll(corners, -1, axis=0) - corners
    turns = edges[:, 0] * np.roll(edges[:, 1], -1) - edges[:, 1] * np.roll(edges[:, 0], -1)
    return bool((turns > 0).all() or (turns < 0).all())


def oriented(patch: Pixels, photo: Pixels, typed: Quad, as_given: bool) -> Quad:
    """The corners in the patch's own order, also in a mirrored photo. Of orders that fit alike, the plainest."""
    height, width = photo.shape[:2]
    typed = typed * (width, height) if np.abs(typed).max() <= 1 else typed
    if not is_within(typed, photo):
        raise InvalidError(f"corners: one is outside the photo, which is {width} × {height}; write each as X,Y")
    around = typed - typed.mean(axis=0)
    clockwise = typed if as_given else typed[np.argsort(np.arctan2(around[:, 1], around[:, 0]))]
    if not is_convex(clockwise):
        raise InvalidError("corners: in this order they cross, or one lies between the others; check each of them")
    if cv2.contourArea(clockwise.astype(np.float32)) < SMALLEST_PX * sides_px(clockwise).max():
        raise InvalidError(f"corners: the patch must be at least {SMALLEST_PX} pixels wide and high in the photo")
    if as_given:
        return typed
    upright = np.roll(clockwise, -int(clockwise.sum(axis=1).argmin()), axis=0)
    orders = [np.roll(way, -turn, axis=0) for way in (upright, upright[::-1]) for turn in range(4)]
    matches = [match(patch, photo, order) for order in orders]
    if matches[0] is None:
        return upright
    best = max(each or 0 for each in matches)
    if best < LEAST_MATCH:
        raise InvalidError(
            f"corners: what lies between them does not look like the patch, any way up (match {best:.2f}); check "
            "them and the files, or give them clockwise from the patch's own top left, with as_given (--as-given)"
        )
    return next(order for order, each in zip(orders, matches, strict=True) if (each or 0) >= best - TIE)
