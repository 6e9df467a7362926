"""Which of a detector's boxes are on the inserted figure."""

import numpy as np

from labd.analysis.overlap import overlap
from labd.core.photosim import ON_FIGURE_IOU, Place
from labd.detectors.interface import Boxes

EXPLAINED = 0.5
"""The share of a box's confidence that the bare background must reach there, for the box to be a bystander's."""
HIDES_IOU, SOLID = 0.8, 0.25
"""A figure hides a bystander whose box it fits so well, if its body fills so much of its own box."""


def on_figure(boxes: Boxes, place: Place, fill: float, bare: Boxes) -> Boxes:
    """Those that fit the figure, and fit it better than any box of the background without it. Both are before NMS."""
    fit = overlap(boxes[:, :4].astype(float), np.array(place, float))
    boxes, fit = boxes[fit >= ON_FIGURE_IOU], fit[fit >= ON_FIGURE_IOU]
    bare = bare[overlap(bare[:, :4].astype(float), np.array(reach(place))) > 0]
    if fill >= SOLID:
        bare = bare[overlap(bare[:, :4].astype(float), np.array(place, float)) < HIDES_IOU]
    rival = (bare[:, 5] == boxes[:, 5:]) & (bare[:, 4] >= EXPLAINED * boxes[:, 4:5])
    closer = overlap(boxes[:, None, :4].astype(float), bare[:, :4].astype(float)) >= fit[:, None]
    return boxes.compress(~(rival & closer).any(axis=1), axis=0)


def reach(place: Place) -> tuple[float, float, float, float]:
    """Every box that fits the figure lies within this one."""
    across, down = ((1 / ON_FIGURE_IOU - 1) * side for side in (place.right - place.left, place.bottom - place.top))
    return place.left - across, place.top - down, place.right + across, place.bottom + down
