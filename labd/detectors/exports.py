"""ONNX and TorchScript exports of classic YOLOv5 and of Ultralytics models, each scored as its own tools score it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel

from labd.core.classes import spell
from labd.core.errors import InvalidError
from labd.core.scoring import DetectorRequest, Folders, Identity
from labd.detectors import cache, libraries, options, weights, yolo
from labd.detectors.anchors import Selection
from labd.detectors.interface import Array, Boxes, Size
from labd.detectors.letterbox import Letterbox
from labd.imaging.reading import Rgb

if TYPE_CHECKING:
    import torch

CLASSIC, ULTRALYTICS = "yolov5", "ultralytics-export"
SUFFIXES = (".onnx", ".torchscript", ".torchscript.pt")
_NMS = {CLASSIC: (0.45, 1000), ULTRALYTICS: (yolo.NMS_IOU, yolo.MAX_BOXES)}
"""The overlap and the most boxes in `detect.py` and in `predict`."""


class _Geometry(BaseModel):
    input_size: Size
    stride: int | None
    """To which the padding is cut. None pads to the whole input."""


def describe(request: DetectorRequest, folders: Folders) -> Identity:
    file = folders.models / request.model
    sha256 = cache.sha256(file, folders.cache)

    def examine() -> dict[str, Any]:
        with libraries.building():
            from labd.detectors.exports_facts import facts_of

            return facts_of(file.name, weights.content(file, sha256))

    facts = cache.kept_value(folders.cache, ("export", file.suffix, sha256, cache.versions()), examine)
    size = options.input_size(request, tuple(facts["size"]), facts["stride"])
    if facts["fixed"] and list(size) != facts["size"]:
        raise InvalidError(
            f'detector "{request.model}" was exported for {facts["size"][1]} × {facts["size"][0]} alone; '
            f"leave size out, or export it again at {request.size}"
        )
    family = CLASSIC if facts["classic"] else ULTRALYTICS
    labels = spell(facts["names"] or weights.class_names(file.with_suffix(".names"), facts["classes"], request.model))
    overlap, max_boxes = _NMS[family]
    settings = {
        "min_confidence": request.min_confidence,
        "input_size": list(size),
        "stride": None if facts["fixed"] or facts["classic"] else facts["stride"],
        "classes": options.classes(request, labels),
        "iou": options.iou(request, overlap if facts["nms"] else None),
        "max_boxes": max_boxes,
        "labels_sha256": cache.digest(labels),
    }
    return Identity(model=request.model, family=family, weights_sha256=sha256, settings=settings, labels=labels)


def detector(identity: Identity, folders: Folders) -> Export:
    file = folders.models / identity.model
    weights.check(file, identity.weights_sha256, identity, folders)
    geometry = _Geometry.model_validate(identity.settings)
    return Export(file, identity.weights_sha256, identity.family == CLASSIC, geometry, Selection.of(identity))


@dataclass(frozen=True)
class Export:
    file: Path
    sha256: str
    classic: bool
    geometry: _Geometry
    selection: Selection

    def network(self) -> torch.nn.Module | bytes:
        content = weights.content(self.file, self.sha256)
        if self.file.suffix == ".onnx":
            return content
        with libraries.building():
            from labd.detectors.torchscript import Scripted

            return Scripted(content)

    def prepare(self, pixels: Rgb) -> Sequence[Array]:
        padded = self._letterbox((pixels.shape[0], pixels.shape[1])).apply(pixels)
        if self.file.suffix == ".onnx":
            return [np.divide(np.ascontiguousarray(padded.transpose(2, 0, 1)), 255, dtype=np.float32)]
        return [padded]

    def boxes(self, outputs: Sequence[Array], frame: Size) -> Boxes:
        output, selection, letterbox = outputs[0], self.selection, self._letterbox(frame)
        if not self.classic:
            return letterbox.undo(selection.keep(output if selection.iou is None else selection.candidates(output)))
        # A row for each anchor: centre, size, objectness, and class scores that have yet to be multiplied by it.
        rows = output[output[:, 4] > selection.min_confidence]
        scored = np.hstack([rows[:, :4], rows[:, 5:] * rows[:, 4:5]]).T
        return letterbox.undo_unrounded(selection.keep(selection.candidates(scored)))

    def _letterbox(self, frame: Size) -> Letterbox:
        return Letterbox(frame, self.geometry.input_size, self.geometry.stride)
