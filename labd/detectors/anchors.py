"""What the YOLO families share: from one row of scores for each anchor to a frame's boxes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel

from labd.core.scoring import Identity
from labd.detectors import options
from labd.detectors.interface import Array, Boxes
from labd.detectors.nms import suppress


class _Settings(BaseModel):
    min_confidence: float
    iou: float | None
    max_boxes: int | None


@dataclass(frozen=True)
class Selection:
    min_confidence: float
    iou: float | None
    """None for a head that picks its own boxes."""
    max_boxes: int | None
    classes: tuple[int, ...] | None

    @classmethod
    def of(cls, identity: Identity) -> Self:
        return cls(**_Settings.model_validate(identity.settings).model_dump(), classes=options.class_indices(identity))

    def candidates(self, output: Array) -> Boxes:
        """Each anchor's box under its best class. `output` has rows of centre, size and class scores."""
        confidence = output[4:].max(axis=0)
        likely = confidence > self.min_confidence
        anchors = output[:, likely]
        centre, half = anchors[:2], anchors[2:4] / 2
        rows = [centre - half, centre + half, confidence[likely], anchors[4:].argmax(axis=0)]
        return np.vstack(rows, dtype=np.float32).T

    def keep(self, boxes: Array) -> Boxes:
        """A box whose best class is not wanted is dropped, not relabelled; then come NMS and the limit."""
        boxes = boxes[boxes[:, 4] > self.min_confidence]
        if self.classes is not None:
            boxes = boxes[np.isin(boxes[:, 5], self.classes)]
        if self.iou is not None:
            boxes = suppress(boxes, self.iou, self.max_boxes or len(boxes))
        return boxes[: self.max_boxes]
