"""Moves a scene's boxes to where the objects are after the camera was nudged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from labd.analysis.overlap import Reals, overlap
from labd.analysis.precision import rank_in_run
from labd.core.errors import InvalidError
from labd.core.truth import TrueBox

WORKING_PX = 1280
AGREE_PX = 2.0
FEWEST_POINTS = 20
LEAST_SPREAD = 0.3
"""The share of the first picture's detailed area over which the points that agree must be spread."""
FURTHEST = 0.25
"""The share of the picture's diagonal by which a nudge may move a corner."""
_AFRESH = "check the light and the camera's aim, or make the scene afresh"


@dataclass(frozen=True)
class Registered:
    boxes: list[TrueBox]
    shift_px: float
    """The furthest that a corner of the picture moved."""


def register(before: NDArray[np.uint8], after: NDArray[np.uint8], boxes: Sequence[TrueBox]) -> Registered:
    """`boxes` belong to `before`; both pictures are RGB."""
    height, width = before.shape[:2]
    if after.shape != before.shape:
        raise InvalidError(
            f"the scene was made at {width} × {height}, but this picture is {after.shape[1]} × {after.shape[0]}; "
            "use the same camera mode, or make the scene afresh"
        )
    scale = min(1, WORKING_PX / max(width, height))
    warp = np.diag([1 / scale, 1 / scale, 1]) @ _warp(before, after, scale) @ np.diag([scale, scale, 1])
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], float)
    shift_px = float(np.linalg.norm(_moved(corners, warp) - corners, axis=1).max())
    if not shift_px <= FURTHEST * np.hypot(width, height):
        raise InvalidError(f"the picture has moved by {shift_px:.0f} px, which is more than a nudge; {_AFRESH}")
    return Registered([_moved_box(box, warp, width, height) for box in boxes], shift_px)


def _warp(before: NDArray[np.uint8], after: NDArray[np.uint8], scale: float) -> Reals:
    (points, looks), (new_points, new_looks) = _features(before, scale), _features(after, scale)
    different = InvalidError(f"the two pictures do not show the same scene, or too little of it; {_AFRESH}")
    if min(len(points), len(new_points)) < FEWEST_POINTS:
        raise different
    candidates = cv2.BFMatcher().knnMatch(looks, new_looks, k=2)
    clear = sorted((one for one, two in candidates if one.distance < 0.75 * two.distance), key=lambda m: m.distance)
    source, target = points[[one.queryIdx for one in clear]], new_points[[one.trainIdx for one in clear]]
    # A few votes for each part of the picture, or one busy thing that was moved, such as a patch, outvotes the room.
    tile = (source // (max(before.shape) * scale / 20)).astype(int) @ [1, 100]
    order = np.argsort(tile, kind="stable")
    votes = order[rank_in_run(tile[order]) < 3]
    source, target = source[votes], target[votes]
    if len(votes) < FEWEST_POINTS or (warp := _fit(source, target)) is None:
        raise different
    agreed = source[np.linalg.norm(_moved(source, warp) - target, axis=1) < AGREE_PX]
    if len(agreed) < max(FEWEST_POINTS, len(votes) / 2) or _spread(agreed) < LEAST_SPREAD * _spread(points):
        raise different
    return warp


def _features(picture: NDArray[np.uint8], scale: float) -> tuple[Reals, NDArray[Any]]:
    small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    grey = small.mean(axis=2, dtype=np.float32)
    stretched = np.clip(grey * (255 / max(float(np.percentile(grey, 99)), 1)), 0, 255).astype(np.uint8)
    even = cv2.createCLAHE(2.0).apply(stretched)
    sift = cv2.SIFT.create(4000, 3, 0.02, 10, 1.6, enable_precise_upscale=True)
    found, looks = sift.detectAndCompute(even, None)
    # OpenCV counts from the centre of the first pixel, and a box from its corner.
    return np.array([point.pt for point in found]).reshape(-1, 2) + 0.5, looks


def _fit(source: Reals, target: Reals) -> Reals | None:
    """Shift, turn and zoom; with perspective too, as from a camera that swung, only where that fits clearly better."""
    rigid, _ = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=AGREE_PX)
    swung, _ = cv2.findHomography(source, target, cv2.RANSAC, AGREE_PX)
    if rigid is None or swung is None:
        return None
    warps = np.vstack([rigid, [0, 0, 1]]).astype(float), swung.astype(float)
    plain, full = (np.minimum(np.linalg.norm(_moved(source, warp) - target, axis=1), AGREE_PX).sum() for warp in warps)
    return warps[1] if full < 0.85 * plain else warps[0]


def _spread(points: Reals) -> float:
    return cv2.contourArea(cv2.convexHull(points.astype(np.float32)))


def _moved(points: Reals, warp: Reals) -> Reals:
    return np.asarray(cv2.perspectiveTransform(points[None], warp)[0], float)


def _moved_box(box: TrueBox, warp: Reals, width: int, height: int) -> TrueBox:
    # An object touches the sides of its box, seldom the corners; following those would grow the box at every turn.
    x, y = (box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2
    sides = _moved(np.array([[box.x1, y], [x, box.y1], [box.x2, y], [x, box.y2]], float), warp)
    whole = np.concatenate([sides.min(axis=0), sides.max(axis=0)])
    inside = np.clip(whole, 0, [width, height, width, height])
    if overlap(inside, whole) < 0.5:
        raise InvalidError(f'most of "{box.name or box.label}" is now outside the picture; {_AFRESH}')
    x1, y1, x2, y2 = inside.tolist()
    return replace(box, x1=x1, y1=y1, x2=x2, y2=y2)
