"""Ultralytics checkpoints, scored as `YOLO(file).predict(frame)` scores them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from labd.core.classes import spell
from labd.core.scoring import DetectorRequest, Folders, Identity
from labd.detectors import cache, libraries, options, weights
from labd.detectors.anchors import Selection
from labd.detectors.interface import Array, Boxes, Size
from labd.detectors.letterbox import Letterbox
from labd.imaging.reading import Rgb

if TYPE_CHECKING:
    from labd.detectors.yolo_network import YoloNetwork

FAMILY = "ultralytics"
NMS_IOU, MAX_BOXES = 0.5, 1000
"""The defaults of `predict`."""
_NAMES = (
    *(f"{series}{scale}" for series in ("yolo11", "yolo12", "yolo26", "yolov8") for scale in "nsmlx"),
    *(f"yolov10{scale}" for scale in "nsmblx"),
    *(f"yolov9{scale}" for scale in "tsmce"),
    *(f"yolov8{scale}-oiv7" for scale in "nsmlx"),
    *(f"yolov5{scale}{large}u" for scale in "nsmlx" for large in ("", "6")),
    *(f"yolov3{variant}u" for variant in ("", "-spp", "-tiny")),
)
ADDRESSES = {name: f"https://github.com/ultralytics/assets/releases/download/v8.4.0/{name}.pt" for name in _NAMES}


class _Geometry(BaseModel):
    input_size: Size
    stride: int


def describe(request: DetectorRequest, folders: Folders) -> Identity:
    file = _file(request.model, folders)
    if file.stem in ADDRESSES:
        weights.fetch_pinned(ADDRESSES[file.stem], file, folders.cache)
    sha256 = cache.sha256(file, folders.cache)
    facts = cache.kept_value(folders.cache, (FAMILY, sha256, cache.versions()), lambda: _network(file, sha256).facts)
    own, labels = facts["settings"], spell(facts["names"])
    settings = own | {
        "min_confidence": request.min_confidence,
        "input_size": list(options.input_size(request, own["input_size"], own["stride"])),
        "classes": options.classes(request, labels),
        "iou": options.iou(request, NMS_IOU if own["nms"] else None),
    }
    return Identity(model=request.model, family=FAMILY, weights_sha256=sha256, settings=settings, labels=labels)


def needs_download(model: str, folders: Folders) -> bool:
    return model.removesuffix(".pt") in ADDRESSES and not _file(model, folders).is_file()


def detector(identity: Identity, folders: Folders) -> Yolo:
    file = _file(identity.model, folders)
    weights.check(file, identity.weights_sha256, identity, folders)
    return Yolo(file, identity.weights_sha256, _Geometry.model_validate(identity.settings), Selection.of(identity))


def _file(model: str, folders: Folders) -> Path:
    return folders.models / f"{model.removesuffix('.pt')}.pt"


def _network(file: Path, sha256: str) -> YoloNetwork:
    with libraries.building():
        from labd.detectors.yolo_network import load

        return load(file, sha256)


@dataclass(frozen=True)
class Yolo:
    file: Path
    sha256: str
    geometry: _Geometry
    selection: Selection

    def network(self) -> YoloNetwork:
        return _network(self.file, self.sha256)

    def prepare(self, pixels: Rgb) -> Sequence[Array]:
        return [self._letterbox((pixels.shape[0], pixels.shape[1])).apply(pixels)]

    def boxes(self, outputs: Sequence[Array], frame: Size) -> Boxes:
        (output,) = outputs
        boxes = output if self.selection.iou is None else self.selection.candidates(output)
        return self._letterbox(frame).undo(self.selection.keep(boxes))

    def _letterbox(self, frame: Size) -> Letterbox:
        return Letterbox(frame, self.geometry.input_size, self.geometry.stride)
