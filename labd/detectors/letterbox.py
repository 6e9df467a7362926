"""The letterbox of YOLOv5 and Ultralytics: scale to fit, then pad with grey."""

from dataclasses import dataclass

import cv2
import numpy as np

from labd.detectors.interface import Array, Boxes, Size
from labd.imaging.reading import Rgb

_GREY = (114, 114, 114)


@dataclass(frozen=True)
class Letterbox:
    frame: Size
    limit: Size
    stride: int | None
    """Pad only as far as this demands; with None, up to the limit."""

    def apply(self, pixels: Rgb) -> Array:
        (height, width), (rows, columns) = self._layout()
        top, left = rows // 2, columns // 2
        scaled = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
        return cv2.copyMakeBorder(scaled, top, rows - top, left, columns - left, cv2.BORDER_CONSTANT, value=_GREY)

    def undo(self, boxes: Boxes) -> Boxes:
        """`boxes` in the frame's pixels, cut at its edges."""
        (height, width), (rows, columns) = self._layout()
        padded = (height + rows, width + columns)
        # The reference works the scale out anew from the padded size, which can round to another pixel.
        height, width = self._fit(padded)
        origin = np.array([(padded[1] - width) // 2, (padded[0] - height) // 2] * 2, np.float32)
        return self._restore(boxes, origin, np.array([width / self.frame[1], height / self.frame[0]] * 2, np.float32))

    def undo_unrounded(self, boxes: Boxes) -> Boxes:
        """As classic YOLOv5 does it, which ignores that the picture and its padding were whole pixels."""
        limit, frame = np.array(self.limit[::-1] * 2), np.array(self.frame[::-1] * 2)
        gain = (limit / frame).min()
        return self._restore(boxes, (limit - frame * gain) / 2, gain)

    def _restore(self, boxes: Boxes, origin: Array, gain: Array) -> Boxes:
        restored = boxes.copy()
        restored[:, :4] = np.clip((boxes[:, :4] - origin) / gain, 0, self.frame[::-1] * 2)
        return restored

    def _fit(self, limit: Size) -> Size:
        gain = min(limit[0] / self.frame[0], limit[1] / self.frame[1])
        return max(round(self.frame[0] * gain), 1), max(round(self.frame[1] * gain), 1)

    def _layout(self) -> tuple[Size, Size]:
        """The scaled frame's size, and the padding to add."""
        height, width = self._fit(self.limit)
        if self.stride is None:
            return (height, width), (self.limit[0] - height, self.limit[1] - width)
        return (height, width), (-height % self.stride, -width % self.stride)
