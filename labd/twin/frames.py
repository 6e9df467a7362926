"""Renders the recipe `twin/1`: a twin's frame as its camera would have stored it."""

import json
import math
import threading
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from torch import Tensor

from labd.core.factors import Values
from labd.core.scoring import Source
from labd.imaging.digital import changed, print_of
from labd.imaging.pasting import Quad
from labd.imaging.reading import Rgb, resized
from labd.imaging.tensors import use_threads
from labd.twin.model import Twin
from labd.twin.numbers import Floats

_loading = threading.Lock()


def render(source: Source) -> Rgb:
    """The recipe's values are `setting`, `seed`, `corners` (a set for each copy of the print) and `changes`."""
    assert source.recipe
    use_threads(1)
    with _loading:
        twin = Twin.load(source.path)
    values = source.recipe.values
    corners = values.get("corners") or ()
    pixels = frame(twin, values["setting"], print_of(source.recipe) if corners else None, corners, values.get("seed"))
    return changed(resized(pixels, source.width), values.get("changes", {}))


def frame(twin: Twin, setting: Values, patch: Tensor | None, corners: Sequence[Quad], seed: int | None) -> Rgb:
    """With a seed it has the camera's noise and JPEG."""
    amounts, codes, spread = _bare(twin, json.dumps(setting, sort_keys=True))
    if patch is not None and corners:
        points, size = np.array(corners).reshape(-1, 2), (twin.facts.width, twin.facts.height)
        (left, top), (right, bottom) = points.min(0).clip(0, size), points.max(0).clip(0, size)
        window = slice(int(top), math.ceil(bottom)), slice(int(left), math.ceil(right))
        if left < right and top < bottom:
            codes, spread = codes.copy(), spread.copy()
            codes[window] = _planes_last(twin.codes(amounts, patch, corners, window))
            spread[window] = twin.noise.spread_at(codes[window])
    if seed is None:
        return np.asarray(np.rint(codes.clip(0, 255)), np.uint8)
    return twin.noise.frame(codes, seed, spread)


@lru_cache(maxsize=3)
def _bare(twin: Twin, setting: str) -> tuple[Tensor, Floats, Floats]:
    """Frames of one setting differ only in their noise and their print."""
    amounts = twin.amounts(json.loads(setting))
    codes = _planes_last(twin.codes(amounts))
    return amounts, codes, twin.noise.spread_at(codes)


def _planes_last(codes: Tensor) -> Floats:
    return np.asarray(cv2.merge(list(codes.detach().numpy())), np.float32)
