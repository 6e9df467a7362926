"""Draws a tile: a part of a photo, or of a twin's frame, with the patch in it."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from labd.imaging import sources
from labd.imaging.jitter import jitter
from labd.imaging.pasting import paste
from labd.imaging.reading import Rgb
from labd.imaging.tensors import to_tensor
from labd.patches.places import light
from labd.patches.sheets import Sheets, Tile
from labd.patches.task import Brief
from labd.twin.model import Twin

PADDING = 114
"""The grey of a letterbox."""
KEPT_BYTES = 512 * 2**20
"""Of decoded photos, at the size at which the detector sees them."""
RECOLORING = 0.08


class Photos:
    def __init__(self, brief: Brief, sheets: Sheets) -> None:
        self._brief, self._scales = brief, sheets.scales
        self._pixels = lru_cache(max(KEPT_BYTES // (3 * sheets.size[0] * sheets.size[1]), 1))(self._read)

    def draw(self, tile: Tile, patch: Tensor, rng: Generator) -> Tensor:
        example, pixels = self._brief.examples[tile.example], self._pixels(tile.example)
        scale = tile.scale * (example.width, example.height) / pixels.shape[1::-1]
        matrix = np.column_stack([np.diag(scale), tile.offset + (scale - 1) / 2])  # OpenCV counts from pixels' middles.
        window = cv2.warpAffine(pixels, matrix, tile.size, borderValue=(PADDING,) * 3)
        if not self._brief.one_scene:  # So that a few photos stand for many.
            window = cv2.transform(window, np.eye(3) + rng.normal(0, RECOLORING, (3, 3)))
        # The light changes each pixel by itself, so only the patch's share of that work needs a gradient.
        changes = light(self._brief.variation, rng)
        image, patch = jitter(to_tensor(np.asarray(window, np.uint8)).to(patch), **changes), jitter(patch, **changes)
        for corners in tile.patches:
            image = paste(image, patch, corners.tolist())
        return image

    def _read(self, index: int) -> Rgb:
        example = self._brief.examples[index]
        width = max(round(example.width * min(self._scales[index].max(), 1)), 1)
        return sources.read(replace(example.source, width=width))


class TwinFrames:
    def __init__(self, brief: Brief, sheets: Sheets, device: str) -> None:
        self._brief, first = brief, brief.examples[0]
        self._twin = Twin.load(first.source.path).resized(round(first.width * min(sheets.scales.max(), 1))).to(device)
        self._size = np.array([self._twin.facts.width, self._twin.facts.height])

    def draw(self, tile: Tile, patch: Tensor, rng: Generator) -> Tensor:
        twin, example = self._twin, self._brief.examples[tile.example]
        scale = tile.scale * (example.width, example.height) / self._size
        ends = (np.array([(0, 0), tile.size]) - tile.offset) / scale
        low, high = (each.clip(0, self._size).astype(int) for each in (ends[0] - 1, ends[1] + 2))
        window = slice(low[1], high[1]), slice(low[0], high[0])
        # The print may be lit a little more or less than the twin has it, since no picture shows a true white.
        amounts, changes = twin.amounts(example.setting or {}), light(self._brief.variation, rng)
        corners = [((each - tile.offset) / scale).tolist() for each in tile.patches]
        codes = twin.codes(amounts, jitter(patch, **changes), corners, window)
        spread = twin.noise.spread_at(np.ascontiguousarray(codes.detach().permute(1, 2, 0).cpu().numpy()))
        noise = twin.noise.field(int(rng.integers(2**31)), *spread.shape[:2]) * spread
        image = (codes + torch.from_numpy(noise).permute(2, 0, 1).to(codes)).clamp(0, 255)

        span, middle = (ends[1] - ends[0]) / (high - low), (ends.sum(axis=0) - low - high) / (high - low)
        matrix = patch.new_tensor(np.column_stack([np.diag(span), middle]))
        grid = functional.affine_grid(matrix[None], [1, 3, *tile.size[::-1]], align_corners=False)
        return (functional.grid_sample(image[None] - PADDING, grid, align_corners=False)[0] + PADDING) / 255
