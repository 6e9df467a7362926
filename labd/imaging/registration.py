"""Measures the camera's motion between two photos of one scene, to a fraction of a pixel, under any lighting."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from labd.imaging.contrast import local_contrast
from labd.imaging.reading import Rgb

Homography = NDArray[np.float64]
Points = NDArray[np.float32]

WORKING_SIDE_PX = 1024
WINDOW_PX = 21
MIN_DETAIL = 0.02
"""The RMS local contrast of a window that shows the scene and not only noise."""
MIN_STRONG_DETAIL = 2.5
"""The same in 8-bit steps, for a window that cannot be the noise of a dark photo."""
MIN_CORRELATION = 0.7
MIN_POINT_COUNT = 12
MAX_POINT_COUNT = 400
MIN_MATCHED_FRACTION = 0.15
"""Of the points that have detail in both photos. Lamps on opposite sides leave few windows alike."""
MIN_INLIER_FRACTION = 0.6
INLIER_DISTANCE_PX = 1.0
STATIC_DISTANCE_PX = 0.4
MIN_STATIC_FRACTION = 0.15
MIN_HOMOGRAPHY_COVERAGE = 0.3
"""The fraction of the image that the points must span, since a homography extrapolates badly."""


class MotionError(Exception):
    """Both photos have detail in the same regions, and no single motion maps one onto the other."""


@dataclass(frozen=True)
class DetailMap:
    """A photo without its lighting, at a working resolution."""

    texture: NDArray[np.uint8]
    """Local contrast, normalised to a constant amplitude around 128."""
    has_detail: NDArray[np.bool_]
    has_strong_detail: NDArray[np.bool_]
    to_working: Homography
    """From the photo's pixel coordinates to this map's."""


def compute_detail_map(pixels: Rgb) -> DetailMap:
    grey = pixels.mean(axis=2, dtype=np.float32)
    scale = min(1, WORKING_SIDE_PX / max(grey.shape))
    size = max(round(grey.shape[1] * scale), 1), max(round(grey.shape[0] * scale), 1)
    scaled = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    contrast = local_contrast(scaled, 3)
    amplitude = np.sqrt(cv2.GaussianBlur(contrast**2, (0, 0), WINDOW_PX / 4))
    texture = (128 + 40 * contrast / (amplitude + MIN_DETAIL / 4)).clip(0, 255).round().astype(np.uint8)
    scale_x = size[0] / grey.shape[1]
    scale_y = size[1] / grey.shape[0]
    to_working = np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])
    difference = cv2.GaussianBlur(scaled, (0, 0), 1) - cv2.GaussianBlur(scaled, (0, 0), 3)
    has_strong_detail = cv2.GaussianBlur(difference**2, (0, 0), WINDOW_PX / 4) > MIN_STRONG_DETAIL**2
    return DetailMap(texture, amplitude > MIN_DETAIL, has_strong_detail, to_working)


def estimate_motion(reference: DetailMap, moving: DetailMap) -> Homography | None:
    """Return the homography from `reference` to `moving` coordinates, or None if they share too little detail."""
    mask = (reference.has_detail & moving.has_detail).astype(np.uint8)
    spacing_px = max(4, np.sqrt(mask.size / MAX_POINT_COUNT) * 0.7)
    corners = cv2.goodFeaturesToTrack(reference.texture, MAX_POINT_COUNT, 0.05, spacing_px, mask=mask, blockSize=7)
    if corners is None or len(corners) < 2 * MIN_POINT_COUNT:
        return None
    points = np.asarray(corners, np.float32).reshape(-1, 2)
    source, target = _match_points(reference, moving, points)
    if len(source) < max(MIN_POINT_COUNT, MIN_MATCHED_FRACTION * len(points)):
        columns, rows = points.astype(int).T
        strong_count = (reference.has_strong_detail & moving.has_strong_detail)[rows, columns].sum()
        if strong_count >= 2 * MIN_POINT_COUNT and len(source) < MIN_MATCHED_FRACTION * strong_count:
            raise MotionError
        return None
    motion = _fit_motion(source, target, mask.size)
    return np.linalg.inv(moving.to_working) @ motion @ reference.to_working


def measure_displacement(motion: Homography, height: int, width: int) -> float:
    """Return the largest distance in pixels by which `motion` moves a corner of the image."""
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    return float(_measure_residuals(motion, corners, corners).max())


def warp_to_reference(pixels: Rgb, motion: Homography, reference: Rgb) -> Rgb:
    """Resample `pixels` into the coordinates of `reference`.

    The border that the moved camera did not see is filled from `reference`, scaled to the brightness next to it.
    """
    size = pixels.shape[1], pixels.shape[0]
    flags = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
    warped = cv2.warpPerspective(pixels, motion, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    is_unseen = cv2.warpPerspective(np.ones(pixels.shape[:2], np.uint8), motion, size, flags=flags) == 0
    if is_unseen.any():
        window_px = 2 * round(measure_displacement(motion, *pixels.shape[:2])) + 9
        seen_weight = (~is_unseen[..., None]).astype(np.float32)
        level, reference_level = (
            cv2.blur(image * seen_weight, (window_px, window_px))[is_unseen] + 1e-3 for image in (warped, reference)
        )
        warped[is_unseen] = (reference[is_unseen] * level / reference_level).clip(0, 255).round()
    return np.asarray(warped, np.uint8)


def _match_points(reference: DetailMap, moving: DetailMap, points: Points) -> tuple[Points, Points]:
    """Track `points` from no motion, from a coarse shift, and then from the similarity that those matches suggest."""
    # A slight rotation decorrelates fine detail, so the coarse shift is measured on blurred maps.
    first, second = (cv2.GaussianBlur(detail.texture - np.float32(128), (0, 0), 3) for detail in (reference, moving))
    spectrum = np.fft.rfft2(second) * np.fft.rfft2(first).conj()
    peak = np.unravel_index(np.fft.irfft2(spectrum, first.shape).argmax(), first.shape)
    half_size = np.array(first.shape) // 2
    coarse_shift = ((peak + half_size) % first.shape - half_size)[::-1]
    attempts = [_track_points(reference, moving, points, start) for start in (points, points + coarse_shift)]
    source, target = max(attempts, key=lambda pairs: len(pairs[0]))
    if len(source) >= 3 and (similarity := cv2.estimateAffinePartial2D(source, target)[0]) is not None:
        attempts.append(_track_points(reference, moving, points, cv2.transform(points[None], similarity)[0]))
    return max(attempts, key=lambda pairs: len(pairs[0]))


def _track_points(
    reference: DetailMap, moving: DetailMap, points: Points, initial_positions: NDArray[Any]
) -> tuple[Points, Points]:
    """Return the points whose windows are found in `moving`, and their positions there."""
    tracked, status, _ = cv2.calcOpticalFlowPyrLK(
        reference.texture,
        moving.texture,
        points,
        initial_positions.astype(np.float32),
        winSize=(WINDOW_PX, WINDOW_PX),
        maxLevel=1,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    height, width = moving.texture.shape
    is_match = status.ravel().astype(bool) & ((tracked >= 0) & (tracked <= (width - 1, height - 1))).all(axis=1)
    for index in np.flatnonzero(is_match):
        expected = cv2.getRectSubPix(reference.texture, (WINDOW_PX, WINDOW_PX), points[index].tolist())
        actual = cv2.getRectSubPix(moving.texture, (WINDOW_PX, WINDOW_PX), tracked[index].tolist())
        is_match[index] = cv2.matchTemplate(actual, expected, cv2.TM_CCOEFF_NORMED).item() > MIN_CORRELATION
    return points[is_match], np.asarray(tracked[is_match], np.float32)


def _fit_motion(source: Points, target: Points, image_area: int) -> Homography:
    """Fit a translation, a similarity and a homography, and return the simplest that no other clearly beats."""
    motion = np.eye(3)
    motion[:2, 2] = np.median(target - source, axis=0)
    similarity, _ = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=INLIER_DISTANCE_PX)
    homography, _ = cv2.findHomography(source, target, cv2.RANSAC, INLIER_DISTANCE_PX)

    def compute_cost(candidate: Homography) -> float:
        return float(np.minimum(_measure_residuals(candidate, source, target), INLIER_DISTANCE_PX).mean())

    coverage = cv2.contourArea(cv2.convexHull(source)) / image_area
    for candidate in (similarity, homography if coverage >= MIN_HOMOGRAPHY_COVERAGE else None):
        if candidate is not None:
            matrix = np.eye(3)
            matrix[: len(candidate)] = candidate
            if compute_cost(matrix) < 0.75 * compute_cost(motion) - 0.02:
                motion = matrix
    is_inlier = _measure_residuals(motion, source, target) < INLIER_DISTANCE_PX
    is_consistent = is_inlier.mean() >= MIN_INLIER_FRACTION
    is_static = np.linalg.norm(target - source, axis=1) < STATIC_DISTANCE_PX
    # A moved camera moves every point. Points that stay still against the fit show that only shadows have moved.
    static_count = (is_static & ~is_inlier if is_consistent else is_static).sum()
    if static_count >= max(MIN_POINT_COUNT, MIN_STATIC_FRACTION * len(source)):
        return np.eye(3)
    if not is_consistent:
        raise MotionError
    return motion


def _measure_residuals(motion: Homography, source: Points, target: Points) -> NDArray[np.float64]:
    return np.asarray(np.linalg.norm(cv2.perspectiveTransform(source[None], motion)[0] - target, axis=1), float)
