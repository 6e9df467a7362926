"""The one compositor. It is differentiable, so a patch is trained through the code that later tests it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from labd.imaging.reading import Rgb
from labd.imaging.tensors import to_pixels, to_tensor

Quad = Sequence[Sequence[float]]
"""As `core.placing.Corners`."""
_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)], np.float32)
LARGEST_PX = 8192
THINNEST_PX = 0.01
MOST_SHRINKING = 32
"""In one go. On CUDA, torch refuses much more."""


@dataclass(frozen=True)
class Layer:
    """A print as the camera sees it, within the window that it touches."""

    rows: slice
    columns: slice
    colors: Tensor
    """3 × rows × columns, already multiplied by `cover`."""
    cover: Tensor
    """1 × rows × columns: the share of each pixel that it hides."""

    def over(self, window: Tensor) -> Tensor:
        return self.colors + window * (1 - self.cover)


def layer_of(patch: Tensor, corners: Quad, frame: tuple[int, int], constant: bool = False) -> Layer | None:
    """None if it is out of the picture or edge on. A fourth channel is alpha. `frame` is a width and a height.

    A `constant` patch is never written to, so its scaled copy is kept for the next place.
    """
    points = np.array(corners, np.float64)
    left, top = np.clip(np.floor(points.min(axis=0) + 1e-6), 0, frame).astype(int).tolist()
    right, bottom = np.clip(np.ceil(points.max(axis=0) - 1e-6), 0, frame).astype(int).tolist()
    edges = [math.dist(points[index], points[(index + 1) % 4]) for index in range(4)]
    near = (points - (left, top)).astype(np.float32)
    if left >= right or top >= bottom or cv2.contourArea(near) <= THINNEST_PX * max(edges):
        return None

    width, height = (min(max(round(max(edges[side::2])), 1), LARGEST_PX) for side in (0, 1))
    scaled = (_kept_scaled if constant else _scaled)(patch, width, height)

    matrix = cv2.getPerspectiveTransform(near, _SQUARE)
    x, y = np.arange(right - left) + 0.5, np.arange(bottom - top)[:, None] + 0.5
    across, down, depth = ((row[0] * x).astype(np.float32) + (row[1] * y + row[2]).astype(np.float32) for row in matrix)
    with np.errstate(divide="ignore", invalid="ignore"):
        grid = np.nan_to_num(np.stack([across / depth, down / depth], -1), copy=False, nan=9).clip(-9, 9)
    seen = functional.grid_sample(scaled, torch.from_numpy(grid)[None].to(scaled), align_corners=False)[0]
    return Layer(slice(top, bottom), slice(left, right), seen[:3], seen[3:])


def _scaled(patch: Tensor, width: int, height: int) -> Tensor:
    """To about its size in the picture, since sampling alone would alias a fine pattern."""
    alpha = patch[3:] if len(patch) == 4 else torch.ones_like(patch[:1])
    covered = torch.cat([patch[:3] * alpha, alpha])[None]
    most = [min(own, MOST_SHRINKING * wanted) for own, wanted in zip(covered.shape[2:], (height, width), strict=True)]
    if most != list(covered.shape[2:]):
        covered = functional.interpolate(covered, most, mode="area")
    return functional.interpolate(covered, (height, width), mode="bilinear", antialias=True)


_kept_scaled = lru_cache(maxsize=4)(_scaled)


def paste(image: Tensor, patch: Tensor, corners: Quad) -> Tensor:
    """A new image."""
    result = image.clone()
    if layer := layer_of(patch, corners, (image.shape[2], image.shape[1])):
        result[:, layer.rows, layer.columns] = layer.over(image[:, layer.rows, layer.columns])
    return result


def pasted(pixels: Rgb, patch: Tensor, corners: Quad) -> Rgb:
    """As `paste`, in 8 bits and of a constant patch; only the window is converted."""
    result = pixels.copy()
    if layer := layer_of(patch, corners, (pixels.shape[1], pixels.shape[0]), constant=True):
        result[layer.rows, layer.columns] = to_pixels(layer.over(to_tensor(pixels[layer.rows, layer.columns])))
    return result
