"""Finds a patch in a photo: rough guesses, each fitted to the pixels, and kept only if it cannot be doubted."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from labd.imaging.reading import resized
from labd.patches.rectify import (
    SQUARE,
    Pixels,
    Quad,
    Reals,
    detail,
    homography,
    interior,
    is_convex,
    is_within,
    match,
    rectified,
    sides_px,
)

WORKING_PX = 1920
SMALLEST_PX = 24
LEVELS = (SMALLEST_PX, 0.01), (2 * SMALLEST_PX, 0.001), (160, 0)
"""The side of each grid, and how firmly it holds back the moves of which so coarse a picture says little."""
SCALE_STEP = 1.09
GUESSES = 5
STEPS, SETTLED = 12, 0.001
SURE = 0.7
STEADY = 0.01
"""How far, as a share of the side, a corner may end up elsewhere when the fit is started again from nearby."""
_SHAKES = (SQUARE - 0.5) * 0.04, (0.5 - SQUARE) * 0.04 + (0.01, 0), (SQUARE - 0.5) * (0.03, -0.03) + (0, 0.01)


def find(patch: Pixels, photo: Pixels) -> Quad | None:
    """The corners in the patch's own order, unless there is any doubt."""
    # Under a coloured light the photo shows some of the patch's channels more than others.
    weights = np.array([cv2.mean(photo)[:3]]) + 1
    weights /= weights.sum()
    ours, theirs = (np.asarray(cv2.transform(each, weights), np.uint8) for each in (patch[..., :3].copy(), photo))
    if patch.shape[2] == 4:
        ours = np.where(patch[..., 3] > 127, ours, np.average(ours, weights=patch[..., 3])).astype(np.uint8)
    small = resized(theirs, max(1, round(theirs.shape[1] * min(1, WORKING_PX / max(theirs.shape)))))
    for search in (_by_features, _by_sliding):
        for guess in search(ours, small):
            corners = _fitted(patch, ours, theirs, guess * theirs.shape[1] / small.shape[1])
            if corners is not None and _is_sure(patch, photo, corners) and _is_steady(patch, ours, theirs, corners):
                return corners
    return None


def _by_features(ours: Pixels, theirs: Pixels) -> Iterator[Quad]:
    """At any angle, if the patch is large enough in the photo to show its detail."""
    shown = _at_side(ours, 256)
    sift: Any = cv2.SIFT.create(8000, contrastThreshold=0.01)
    (own, own_words), (seen, seen_words) = sift.detectAndCompute(shown, None), sift.detectAndCompute(theirs, None)
    if min(len(own), len(seen)) < 6:
        return
    nearest = cv2.BFMatcher().knnMatch(own_words, seen_words, k=2)
    pairs = np.array([(own[a.queryIdx].pt, seen[a.trainIdx].pt) for a, b in nearest if a.distance < 0.8 * b.distance])
    if len(pairs) >= 6 and (warp := cv2.findHomography(pairs[:, 0], pairs[:, 1], cv2.RANSAC, 3)[0]) is not None:
        yield _through(warp, SQUARE * shown.shape[::-1])


def _by_sliding(ours: Pixels, theirs: Pixels) -> Iterator[Quad]:
    """Nearly upright, at any size. It also finds a patch that is small, or has no features."""
    template = _at_side(ours, SMALLEST_PX)
    size, found, scale = np.array(template.shape[::-1]), [], 1.0
    while (np.array(theirs.shape) / scale >= template.shape).all():
        shrunk = cv2.resize(theirs, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_AREA)
        # The template's rim is left out, since a size that is slightly wrong puts background there.
        scores = cv2.matchTemplate(shrunk, template[1:-1, 1:-1], cv2.TM_CCOEFF_NORMED)
        _, score, _, at = cv2.minMaxLoc(scores)
        found.append((score, (SQUARE * size + at - 1) * scale))
        scale *= SCALE_STEP
    for _, corners in sorted(found, key=lambda each: -each[0])[:GUESSES]:
        yield corners


def _at_side(picture: Pixels, side: float) -> Pixels:
    """With the same shape, and the area of a square of this side."""
    size = np.maximum(np.round(np.array(picture.shape[::-1]) * side / picture.size**0.5), 4).astype(int)
    return np.asarray(cv2.resize(picture, size.tolist(), interpolation=cv2.INTER_AREA), np.uint8)


def _through(warp: Any, points: Quad) -> Quad:
    return np.asarray(cv2.perspectiveTransform(points[None] - 0.5, np.asarray(warp, float))[0] + 0.5, float)


def _is_possible(corners: Quad, photo: Pixels) -> bool:
    near = np.abs(corners).max() < 2 * max(photo.shape)
    return bool(near and is_convex(corners) and sides_px(corners).mean() >= 0.8 * SMALLEST_PX)


def _fitted(patch: Pixels, ours: Pixels, theirs: Pixels, corners: Quad) -> Quad | None:
    """Gauss-Newton steps from coarse to fine. OpenCV's own, findTransformECC, diverges on noise."""
    for most, damping in LEVELS:
        if not _is_possible(corners, theirs):
            return None
        own = _at_side(ours, min(most, sides_px(corners).mean()))
        size = own.shape[1], own.shape[0]
        if not (inside := interior(patch, size, 2)).any():
            continue
        columns = detail(_with_motions(own), inside).astype(float)
        normal = columns.T @ columns
        solver = np.linalg.pinv(normal + np.diag([0, *[damping * normal[1:, 1:].trace()] * 8])) @ columns.T
        for _ in range(STEPS):
            seen = rectified(theirs, corners, size).astype(np.float32)[..., None]
            gain, *amounts = solver @ detail(seen, inside)[:, 0]
            if gain < 0.01:
                return None
            step = np.clip(np.array([_motions(*corner) @ amounts for corner in SQUARE - 0.5]) / gain, -0.05, 0.05)
            corners = _through(homography(SQUARE, corners), SQUARE - step)
            if not _is_possible(corners, theirs):
                return None
            if np.abs(step).max() < SETTLED:
                break
    return corners


def _motions(x: Any, y: Any) -> Any:
    """How a point, from the middle in shares of the sides, moves across and down with a homography's 8 numbers."""
    zero, one = np.zeros_like(x), np.ones_like(x)
    return np.array([[one, x, y, zero, zero, zero, x * x, x * y], [zero, zero, zero, one, x, y, x * y, y * y]])


def _with_motions(picture: Pixels) -> Reals:
    """The picture, and how it changes with each of those numbers."""
    height, width = picture.shape
    y, x = np.meshgrid((np.arange(height) + 0.5) / height - 0.5, (np.arange(width) + 0.5) / width - 0.5, indexing="ij")
    down, across = np.gradient(picture.astype(float), 1 / height, 1 / width)
    by_x, by_y = _motions(x, y)
    return np.dstack([picture, *(across * by_x + down * by_y)]).astype(np.float32)


def _is_sure(patch: Pixels, photo: Pixels, corners: Quad) -> bool:
    side = int(np.clip(sides_px(corners).mean() / 2, 32, 64))
    return is_within(corners, photo) and (match(patch, photo, corners, side) or 0) >= SURE


def _is_steady(patch: Pixels, ours: Pixels, theirs: Pixels, corners: Quad) -> bool:
    """Stripes, or a few plain fields, fit as well at another size or place, and so do not fix the corners."""
    outwards, reach = homography(SQUARE, corners), max(STEADY * sides_px(corners).mean(), 0.5)
    again = (_fitted(patch, ours, theirs, _through(outwards, SQUARE + shake)) for shake in _SHAKES)
    return all(each is not None and np.abs(each - corners).max() <= reach for each in again)
