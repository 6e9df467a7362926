"""Fits a scene's boxes to a run's reference frame, so that they follow a nudged camera or a moved object."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from labd.analysis.registration import register
from labd.core.scoring import Source
from labd.core.truth import TrueBox
from labd.imaging import sources
from labd.imaging.contrast import local_contrast
from labd.imaging.reading import Rgb

SAME_PICTURE = 0.97
SAME_OBJECT = 0.8
"""Correlations of local contrast."""
WORKING_PX = 640
SURROUND_PX = 8
STILL_PX = 2


def align(picture: Source, frame: Source, boxes: list[TrueBox]) -> list[TrueBox]:
    """`boxes` are where the objects are in `picture`, once that is scaled to the frame's size."""
    after = sources.read(frame)
    before = np.asarray(cv2.resize(sources.read(picture), after.shape[1::-1], interpolation=cv2.INTER_AREA), np.uint8)
    scale = min(1, WORKING_PX / max(after.shape))
    then, now = _detail(before, scale), _detail(after, scale)
    moved = boxes
    if cv2.matchTemplate(now, then, cv2.TM_CCOEFF_NORMED).item() < SAME_PICTURE:
        registered = register(before, after, boxes)
        moved = registered.boxes if registered.shift_px > STILL_PX else boxes
    return [_followed(then, now, old, new, scale) for old, new in zip(boxes, moved, strict=True)]


def _detail(pixels: Rgb, scale: float) -> NDArray[Any]:
    small = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return local_contrast(small, SURROUND_PX)


def _followed(then: NDArray[Any], now: NDArray[Any], old: TrueBox, new: TrueBox, scale: float) -> TrueBox:
    """Moves a box only if its content is plainly somewhere else nearby. One under a patch stays where it is."""
    x1, y1, x2, y2 = (round(value * scale) for value in (old.x1, old.y1, old.x2, old.y2))
    content, x, y = then[y1:y2, x1:x2], round(new.x1 * scale), round(new.y1 * scale)
    height, width = content.shape
    left, top = max(0, x - width), max(0, y - height)
    around = now[top : y + 2 * height, left : x + 2 * width]
    if min(height, width) < 12 or around.shape[0] < height or around.shape[1] < width:
        return new
    scores = cv2.matchTemplate(around, content, cv2.TM_CCOEFF_NORMED)
    _, best, _, (column, row) = cv2.minMaxLoc(scores)
    in_place = scores[max(0, y - top - 2) : y - top + 3, max(0, x - left - 2) : x - left + 3].max(initial=0)
    if best < SAME_OBJECT or in_place > best - 0.2:
        return new
    across, down = (left + column - x) / scale, (top + row - y) / scale
    return replace(new, x1=new.x1 + across, y1=new.y1 + down, x2=new.x2 + across, y2=new.y2 + down)
