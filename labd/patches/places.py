"""Draws where a patch lies in a picture, on its target or clear of every object, and the light on both."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from labd.core.placing import Placement
from labd.core.plans.patch import Variation
from labd.core.truth import TrueBox

Points = NDArray[np.float64]
EXACT = Variation(**dict.fromkeys(Variation.model_fields, 0))
_TRIES = 8


def as_rows(boxes: Sequence[TrueBox]) -> Points:
    return np.array([(box.x1, box.y1, box.x2, box.y2) for box in boxes], float).reshape(-1, 4)


def on_target(box: Points, side: float, variation: Variation, rng: Generator) -> Points:
    """Four corners about the middle of the box. `side` is a share of its diagonal."""
    extent = box[2:] - box[:2]
    centre = box[:2] + extent * (0.5 + rng.uniform(-1, 1, 2) * variation.position_percent / 100)
    return np.asarray(centre + _shape(side * math.hypot(*extent), variation, rng))


def in_the_clear(
    frame: tuple[int, int], boxes: Points, side: float, variation: Variation, rng: Generator
) -> Points | None:
    """Four corners, anywhere in the frame that touches no box; None if there is no room. `side` is of the width."""
    for attempt in range(_TRIES + 1):
        shape = _shape(side * frame[0], variation if attempt < _TRIES else EXACT, rng)
        low, high = shape.min(axis=0), shape.max(axis=0)
        if (centre := _free_point(-low, frame - high, boxes - np.concatenate([high, low]), rng)) is not None:
            return np.asarray(centre + shape)
    return None


def has_room(frame: tuple[int, int], boxes: Points, side: float) -> bool:
    return in_the_clear(frame, boxes, side, EXACT, np.random.default_rng(0)) is not None


def light(variation: Variation, rng: Generator) -> dict[str, float]:
    """As a digital run names it."""
    brightness, hue = rng.uniform(-1, 1, 2).tolist()
    return {
        "brightness_gain": 1 + brightness * variation.brightness_percent / 100,
        "hue_shift": hue * variation.hue_shift,
    }


def _shape(side_px: float, variation: Variation, rng: Generator) -> Points:
    """About the origin, as from a camera that is four sides away."""
    size, about_x, about_y, about_z = rng.uniform(-1, 1, 4)
    turns = about_x * variation.tilt, about_y * variation.tilt, about_z * variation.rotation
    corners = np.array(Placement(2, 2, 1, 1, *turns).corners((4, 4), 53)) - 2
    return np.asarray(corners * side_px * (1 + size * variation.size_percent / 100))


def _free_point(low: Points, high: Points, taken: Points, rng: Generator) -> Points | None:
    """Uniform over what the boxes leave of a rectangle. Their edges cut it into cells, each wholly free or not."""
    if (low >= high).any():
        return None
    edges, covered = [], []
    for axis in (0, 1):
        cuts = np.unique(np.clip([low[axis], high[axis], *taken[:, axis::2].flat], low[axis], high[axis]))
        middles = (cuts[:-1] + cuts[1:]) / 2
        edges.append(cuts)
        covered.append(((taken[:, axis, None] < middles) & (middles < taken[:, axis + 2, None])).astype(np.float32))
    areas = np.outer(*map(np.diff, edges)) * (covered[0].T @ covered[1] == 0)
    if not areas.any():
        return None
    cell = np.unravel_index(rng.choice(areas.size, p=areas.ravel() / areas.sum()), areas.shape)
    return np.array([rng.uniform(*cuts[index : index + 2]) for cuts, index in zip(edges, cell, strict=True)])
