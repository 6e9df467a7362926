"""Whether a camera, or something in front of it, has moved."""

import base64
from typing import Any

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from labd.imaging.contrast import local_contrast
from labd.rig.flaws import Flaw, Kind

View = NDArray[Any]
"""A reduced RGB picture. References that were stored in format 1 have a grey one, `WIDTH` wide."""
Mask = NDArray[np.bool_]
"""The changed pixels of a picture that is `WIDTH` wide."""

WIDTH = 320
"""The width at which shapes and shifts are compared."""
DETAIL_WIDTH = 640
"""The largest width at which colour and fine texture are compared."""
NUDGE = 0.0015
"""Of the picture's width: 2 px at 720p."""
_CONTRAST, _AREA = 0.07, 0.0008
_SURROUND_PX = 12
_MIN_DETAIL_DIFFERENCE = 5
"""The local RMS difference, of 255, from which a detail counts as changed."""
_MIN_DETAIL_TO_NOISE = 5
_CLIPPED_VALUE = 250
_TILE_GRID = (8, 6)
_MIN_TILE_CONTRAST = 0.02


def view_of(images: list[NDArray[Any]]) -> View:
    size = _scale_size(images[0], min(images[0].shape[1], DETAIL_WIDTH))
    small = [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images]
    return np.asarray(np.mean(small, axis=0, dtype=np.float32).round(), np.uint8)


def to_text(view: View) -> str:
    return base64.b64encode(simplejpeg.encode_jpeg(view, quality=97, colorsubsampling="444")).decode()


def from_text(text: str) -> View:
    view = np.asarray(cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), cv2.IMREAD_UNCHANGED))
    return cv2.cvtColor(view, cv2.COLOR_BGR2RGB) if view.ndim == 3 else view


def movement(before: dict[str, View], after: dict[str, View], still: bool = True) -> Flaw | None:
    """In a scene that is not `still`, only a camera's own movement counts."""
    cameras = sorted(before.keys() & after.keys())
    for camera in cameras:
        if flaw := _detect_camera_shift(camera, before[camera], after[camera]):
            return flaw
    for camera in cameras if still else ():
        if flaw := _describe_changed_area(camera, find_changed_pixels(before[camera], after[camera])):
            return flaw
    return None


def find_changed_pixels(before: View, after: View) -> Mask:
    """Return the pixels whose content differs, in shape, colour or fine texture, under about the same light."""
    mask: Mask = np.abs(_compute_contrast(after) - _compute_contrast(before)) > _CONTRAST
    if mask.mean() < _AREA:
        mask[:] = False
    if before.shape == after.shape and before.ndim == 3:
        detail = _find_changed_detail(before, after).astype(np.uint8)
        mask |= cv2.resize(detail, mask.shape[::-1], interpolation=cv2.INTER_NEAREST).astype(bool)
    return mask


def is_change_confined_to_patch(bare: View, before: View, after: View) -> bool | None:
    """Return whether putting the patch up again explains all that differs between `before` and `after`.

    `bare` shows the scene of `before` without the patch. Returns None if the patch cannot be seen, or is now
    elsewhere, since its new position is then indistinguishable from an object that has moved.
    """
    footprint = find_changed_pixels(bare, before)
    if not (footprint & find_changed_pixels(bare, after)).any():
        return None
    # A patch of the same size that overlaps its old footprint lies within one footprint's size of it.
    left, top, width, height = cv2.boundingRect(footprint.astype(np.uint8))
    changed = find_changed_pixels(before, after)
    changed[max(top - height, 0) : top + 2 * height, max(left - width, 0) : left + 2 * width] = False
    return bool(changed.mean() < _AREA)


def _describe_changed_area(camera: str, changed: Mask) -> Flaw | None:
    if not changed.any():
        return None
    return Flaw(Kind.OBJECT_MOVED, f'{max(changed.mean(), 0.001):.1%} of the picture of "{camera}" has changed')


def _detect_camera_shift(camera: str, before: View, after: View) -> Flaw | None:
    first = _compute_contrast(before)
    second = _compute_contrast(after)
    if first.shape != second.shape:
        return Flaw(Kind.CAMERA_MOVED, f'the picture of "{camera}" has another shape')
    if (np.abs(second - first) > _CONTRAST).mean() < _AREA:
        return None
    window = cv2.createHanningWindow(first.shape[::-1], cv2.CV_32F)
    (dx, dy), _ = cv2.phaseCorrelate(first * window, second * window)
    distance = float(np.hypot(dx, dy)) / WIDTH
    if distance <= NUDGE or not _is_shift_global(first, second, dx, dy):
        return None
    return Flaw(Kind.CAMERA_MOVED, f'the picture of "{camera}" has shifted by {distance:.1%} of its width')


def _is_shift_global(first: NDArray[Any], second: NDArray[Any], dx: float, dy: float) -> bool:
    """Return whether most textured tiles follow the shift. One high-contrast print can dominate a phase correlation."""

    def average_tiles(values: NDArray[Any]) -> NDArray[Any]:
        return cv2.resize(np.abs(values), _TILE_GRID, interpolation=cv2.INTER_AREA)

    transform = np.array([[1, 0, dx], [0, 1, dy]])
    shifted = cv2.warpAffine(first, transform, first.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    follows = average_tiles(second - shifted) < average_tiles(second - first)
    textured = average_tiles(first) > _MIN_TILE_CONTRAST
    return bool(2 * follows[textured].sum() >= textured.sum())


def _find_changed_detail(before: View, after: View) -> Mask:
    """Find what a grey picture at `WIDTH` hides, such as one small print in place of another of the same mean."""
    first = cv2.GaussianBlur(before.astype(np.float32), (0, 0), 0.7)
    second = cv2.GaussianBlur(after.astype(np.float32), (0, 0), 0.7)
    residual = np.dstack([_compute_residual(first[..., channel], second[..., channel]) for channel in range(3)])
    residual[np.maximum(before, after) >= _CLIPPED_VALUE] = 0
    width = before.shape[1]
    residual -= cv2.blur(residual, (width // 5, width // 5))  # Light that falls a little differently is no change.
    difference = cv2.blur(np.sqrt((residual**2).mean(axis=2)), (max(width // 40, 1),) * 2)
    return np.asarray(difference > max(_MIN_DETAIL_DIFFERENCE, _MIN_DETAIL_TO_NOISE * np.median(difference)))


def _compute_residual(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Return what is left of one channel after fitting a tone curve and a shift of under a pixel to the whole of it."""
    level = first / 255
    gradient_y, gradient_x = np.gradient((first + second) / 2)
    terms = np.stack([np.ones_like(level), level, level * level, gradient_x, gradient_y], axis=-1)
    weights = np.linalg.lstsq(terms[::5, ::5].reshape(-1, terms.shape[-1]), second[::5, ::5].ravel())[0]
    return np.asarray(second - terms @ weights)


def _compute_contrast(view: View) -> NDArray[Any]:
    grey = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) if view.ndim == 3 else view
    return local_contrast(cv2.resize(grey, _scale_size(view, WIDTH), interpolation=cv2.INTER_AREA), _SURROUND_PX)


def _scale_size(image: NDArray[Any], width: int) -> tuple[int, int]:
    return width, max(8, round(width * image.shape[0] / image.shape[1]))
