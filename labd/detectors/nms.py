"""Greedy non-maximum suppression, without the seconds that importing torchvision takes."""

import numpy as np
from numpy.typing import NDArray

from labd.detectors.interface import Boxes

_BLOCK = 128
_CLASS_OFFSET_PX = 7680


def suppress(boxes: Boxes, iou: float, max_boxes: int) -> Boxes:
    """Most confident first, the boxes that overlap no better kept box of their class by more than `iou`."""
    boxes = boxes[np.argsort(-boxes[:, 4], kind="stable")]
    if iou >= 1:
        return boxes[:max_boxes]
    # Ultralytics parts the classes by this shift, in float32. Its rounding decides close calls, so it is kept.
    corners = boxes[:, :4] + boxes[:, 5:] * _CLASS_OFFSET_PX
    kept: list[int] = []
    # A matrix for each block is much faster than a pass for each box, and stays small however many there are.
    for start in range(0, len(boxes), _BLOCK):
        block = corners[start : start + _BLOCK]
        alive = np.logical_and.reduce(~_overlaps(corners[kept], block, iou))
        apart = ~_overlaps(block, block, iou)
        for index in range(len(block)):
            if alive[index]:
                kept.append(start + index)
                alive &= apart[index]
        if len(kept) >= max_boxes:
            break
    return boxes[kept[:max_boxes]]


def _overlaps(rows: Boxes, columns: Boxes, iou: float) -> NDArray[np.bool_]:
    ax1, ay1, ax2, ay2 = np.ascontiguousarray(rows.T)[:, :, None]
    bx1, by1, bx2, by2 = np.ascontiguousarray(columns.T)
    width = np.maximum(np.minimum(ax2, bx2) - np.maximum(ax1, bx1), 0)
    shared = width * np.maximum(np.minimum(ay2, by2) - np.maximum(ay1, by1), 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(shared / ((ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - shared) > iou)
