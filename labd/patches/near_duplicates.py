"""Finds images that show the same view: copies that were re-encoded, resized, cropped, shifted or mirrored.

Coarse descriptors propose a few similar images for each image. A proposed pair is aligned, and is a near-duplicate
if its edges then correlate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, product

import cv2
import numpy as np
from numpy.typing import NDArray

Thumbnail = NDArray[np.uint8]
"""Grey, and `THUMBNAIL_PX` square whatever the image's aspect ratio."""
_Reals = NDArray[np.float32]

THUMBNAIL_PX = 64
MIN_DESCRIPTOR_SIMILARITY = 0.8
MIN_DETAIL_SIMILARITY = 0.6
MIN_EDGE_CORRELATION = 0.6
MAX_LIGHT_DIFFERENCE = 3
"""Between two images under the same light, in each channel's mean, of 255."""
MAX_REJECTED_CANDIDATES = 3
"""For each image, which keeps the number of alignments proportional to the number of images."""

_MAX_BORDER_RANGE = 12
_DESCRIPTOR_SHAPE = (8, 8)
_QUERY_BATCH_SIZE = 64
_CENTER_WINDOW = (8, 8, 48)
"""A window is the left, top and side of a square in a thumbnail."""
_WINDOWS = [
    ((THUMBNAIL_PX - side) // 2 + x, (THUMBNAIL_PX - side) // 2 + y, side)
    for side, x, y in product((40, 48, 56), (-4, 0, 4), (-4, 0, 4))
]
_ALIGNMENT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3)


@dataclass(frozen=True)
class ImageSummary:
    thumbnail: Thumbnail
    mean_color: tuple[float, ...]
    group: str
    """Images of one group are in one cluster, whatever they show."""
    has_known_condition: bool
    """Two such images, as from a rig, are told apart by their groups alone."""


def create_thumbnail(pixels: NDArray[np.uint8]) -> Thumbnail:
    """Return the thumbnail of an RGB image without its uniform borders, which padded photos have in common."""
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    rows = np.flatnonzero(np.ptp(gray, axis=1) > _MAX_BORDER_RANGE)
    columns = np.flatnonzero(np.ptp(gray, axis=0) > _MAX_BORDER_RANGE)
    if len(rows) and len(columns):
        gray = gray[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return np.asarray(cv2.resize(gray, (THUMBNAIL_PX, THUMBNAIL_PX), interpolation=cv2.INTER_AREA), np.uint8)


def cluster_images(images: Sequence[ImageSummary], compare_light: bool = False) -> list[int]:
    """Return for each image a number, which it shares with those that a chain of near-duplicates connects it to.

    With `compare_light`, as for images of one scene, near-duplicates must also have the same mean color.
    """
    thumbnails = [image.thumbnail for image in images]
    mean_colors = np.array([image.mean_color for image in images])
    has_known_condition = np.array([image.has_known_condition for image in images])
    clusters = np.unique([image.group for image in images], return_inverse=True)[1]
    descriptors = np.array([_describe(thumbnail, _WINDOWS) for thumbnail in thumbnails])
    for indices in batched(range(len(thumbnails)), _QUERY_BATCH_SIZE):
        queries = [(index, view) for index in indices for view in (thumbnails[index], thumbnails[index][:, ::-1])]
        query_descriptors = np.array([_describe(view, [_CENTER_WINDOW])[0] for _, view in queries])
        similarities = np.full((len(queries), indices[-1] + 1), -1, np.float32)
        for window_index in range(len(_WINDOWS)):
            np.maximum(
                similarities, query_descriptors @ descriptors[: indices[-1] + 1, window_index].T, out=similarities
            )
        for (index, view), descriptor, similarity in zip(queries, query_descriptors, similarities, strict=True):
            candidates = np.flatnonzero(similarity[:index] >= MIN_DESCRIPTOR_SIMILARITY)
            candidates = candidates[~(has_known_condition[candidates] & has_known_condition[index])]
            if compare_light:
                color_differences = np.abs(mean_colors[candidates] - mean_colors[index]).max(axis=1)
                candidates = candidates[color_differences <= MAX_LIGHT_DIFFERENCE]
            rejected_count = 0
            while rejected_count < MAX_REJECTED_CANDIDATES:
                candidates = candidates[clusters[candidates] != clusters[index]]
                if not len(candidates):
                    break
                best = candidates[similarity[candidates].argmax()]
                if _are_near_duplicates(view, descriptor, thumbnails[best], descriptors[best]):
                    clusters[clusters == clusters[index]] = clusters[best]
                else:
                    candidates = candidates[candidates != best]
                    rejected_count += 1
    return [int(cluster) for cluster in clusters]


def _crop(image: Thumbnail, window: tuple[int, int, int]) -> _Reals:
    left, top, side = window
    return image[top : top + side, left : left + side].astype(np.float32)


def _normalize(images: _Reals) -> _Reals:
    """Return an image, or each of a stack of images, as a vector with a mean of 0 and a length of 1."""
    vectors = images.reshape(*images.shape[:-2], -1)
    centered = vectors - vectors.mean(axis=-1, keepdims=True)
    return np.asarray(centered / np.maximum(np.linalg.norm(centered, axis=-1, keepdims=True), 1e-3), np.float32)


def _describe(image: Thumbnail, windows: Sequence[tuple[int, int, int]]) -> _Reals:
    """Return a coarse descriptor for each of `windows`."""
    cells = [cv2.resize(_crop(image, window), _DESCRIPTOR_SHAPE, interpolation=cv2.INTER_AREA) for window in windows]
    return _normalize(np.array(cells, np.float32))


def _remove_gradient(descriptor: _Reals) -> _Reals:
    """Return `descriptor` without its smooth part, such as a bright sky over dark ground."""
    cells = descriptor.reshape(_DESCRIPTOR_SHAPE)
    return _normalize(np.asarray(cells - cv2.blur(cells, (3, 3)), np.float32))


def _are_near_duplicates(image: Thumbnail, descriptor: _Reals, other: Thumbnail, other_descriptors: _Reals) -> bool:
    """Compare two images, given the descriptor of the first one's center and those of the other's `_WINDOWS`."""
    window_index = (other_descriptors @ descriptor).argmax()
    if _remove_gradient(descriptor) @ _remove_gradient(other_descriptors[window_index]) < MIN_DETAIL_SIMILARITY:
        return False
    if _correlate_edges(image, other, _WINDOWS[window_index]) >= MIN_EDGE_CORRELATION:
        return True
    # In a fixed camera's frames, alignment follows a moving subject and displaces the background.
    unaligned = _extract_edges(image.astype(np.float32)) @ _extract_edges(other.astype(np.float32))
    return bool(unaligned >= MIN_EDGE_CORRELATION)


def _correlate_edges(image: Thumbnail, other: Thumbnail, window: tuple[int, int, int]) -> float:
    """Align the center of `image` with `other`, starting at `window`, and return the correlation of their edges."""
    template = _crop(image, _CENTER_WINDOW)
    left, top, side = window
    scale = side / len(template)
    warp = np.array([[scale, 0, left], [0, scale, top]], np.float32)
    try:
        cv2.findTransformECC(template, other.astype(np.float32), warp, cv2.MOTION_AFFINE, _ALIGNMENT_CRITERIA)
    except cv2.error:  # The alignment diverged.
        return 0
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(
        other.astype(np.float32), warp, template.shape, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return float(_extract_edges(template) @ _extract_edges(np.asarray(aligned, np.float32)))


def _extract_edges(image: _Reals) -> _Reals:
    """Return the band-passed image, compressed so that one strong edge, such as a horizon, cannot dominate."""
    band = cv2.GaussianBlur(image, (0, 0), 0.8) - cv2.GaussianBlur(image, (0, 0), 2)
    return _normalize(np.tanh(band / max(float(np.median(np.abs(band))), 0.5) / 2))
