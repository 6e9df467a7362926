"""Darknet's cfg and weights, scored as OpenCV 4 scores them: stretched to the input, one class to a box."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

import cv2
import numpy as np

from labd.core.classes import spell
from labd.core.errors import InvalidError
from labd.core.scoring import DetectorRequest, Folders, Identity
from labd.detectors import cache, darknet_cfg, libraries, options, weights
from labd.detectors.anchors import Selection
from labd.detectors.interface import Array, Boxes, Size
from labd.imaging.reading import Rgb

if TYPE_CHECKING:
    from labd.detectors.darknet_network import DarknetNetwork

FAMILY = "darknet"
SUFFIXES = (".weights", ".cfg")
BUILT_IN = ("yolov3", "yolov4-tiny")
_SOURCE = "https://raw.githubusercontent.com/AlexeyAB/darknet/59596d7880f6504768df41d6daa586f5cb2b932f"
OFFICIAL = {
    "yolov3.weights": (
        "523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297",
        "https://github.com/hank-ai/darknet/releases/download/v2.0/yolov3.weights",
        "https://pjreddie.com/media/files/yolov3.weights",
    ),
    "yolov4-tiny.weights": (
        "cf9fbfd0f6d4869b35762f56100f50ed05268084078805f0e7989efe5bb8ca87",
        "https://github.com/AlexeyAB/darknet/releases/download/yolov4/yolov4-tiny.weights",
    ),
    "yolov3.cfg": ("370c7b08d2350fd105a79af9b106c02217d659cd2a5c1e8319a65fa4ced610fa", f"{_SOURCE}/cfg/yolov3.cfg"),
    "yolov4-tiny.cfg": (
        "f858e3724962eedf3ac44e3b6cb3f0c3d9ed067c306bb831f539c578b924c90e",
        f"{_SOURCE}/cfg/yolov4-tiny.cfg",
    ),
    "coco.names": ("634a1132eb33f8091d60f2c346ababe8b905ae08387037aed883953b7329af84", f"{_SOURCE}/data/coco.names"),
}
"""Each file's SHA-256, and then its addresses."""


def describe(request: DetectorRequest, folders: Folders) -> Identity:
    cfg, file, names = _files(request.model, folders.models)
    for each in (cfg, names, file) if request.model in BUILT_IN else ():
        _fetch(each, request.model, folders)
    if missing := [each.name for each in (cfg, file) if not each.is_file()]:
        raise InvalidError(f'detector "{request.model}" also needs {missing[0]}; put it in {folders.models}')
    hashes = cache.sha256(cfg, folders.cache), cache.sha256(file, folders.cache)
    graph = _graph(cfg, hashes[0])
    size = options.input_size(request, graph.size, graph.stride)
    labels = spell(weights.class_names(names, graph.classes, request.model))
    identity = Identity(
        model=request.model,
        family=FAMILY,
        weights_sha256=hashes[1],
        settings={
            "min_confidence": request.min_confidence,
            "input_size": list(size),
            "classes": options.classes(request, labels),
            "iou": options.iou(request, 0.45),
            "max_boxes": None,
            "config_sha256": hashes[0],
            "labels_sha256": cache.digest(labels),
        },
        labels=labels,
    )
    cache.kept_value(folders.cache, (FAMILY, hashes, cache.versions()), lambda: detector(identity, folders).prove())
    return identity


def needs_download(model: str, folders: Folders) -> bool:
    return model in BUILT_IN and not all(file.is_file() for file in _files(model, folders.models))


def detector(identity: Identity, folders: Folders) -> Darknet:
    cfg, file, _ = _files(identity.model, folders.models)
    weights.check(cfg, identity.settings["config_sha256"], identity, folders)
    weights.check(file, identity.weights_sha256, identity, folders)
    height, width = cast(list[int], identity.settings["input_size"])
    return Darknet(cfg, file, identity, (height, width), Selection.of(identity))


def _files(model: str, models: Path) -> tuple[Path, Path, Path]:
    if model in BUILT_IN:
        return models / f"{model}.cfg", models / f"{model}.weights", models / "coco.names"
    file = models / model
    return file.with_suffix(".cfg"), file.with_suffix(".weights"), file.with_suffix(".names")


def _fetch(file: Path, model: str, folders: Folders) -> None:
    sha256, *addresses = OFFICIAL[file.name]
    if not file.is_file():
        weights.download(addresses, file, sha256)
    if cache.sha256(file, folders.cache) != sha256:
        raise InvalidError(
            f'detector "{model}": {file} is not the official file, whose SHA-256 is {sha256}; '
            f'delete it to have that downloaded, or ask for "{model}.weights" to use the files as they are'
        )


def _graph(cfg: Path, sha256: str) -> darknet_cfg.Graph:
    text = weights.content(cfg, sha256).decode("utf-8-sig", "replace")
    try:
        return darknet_cfg.parse(text)
    except ValueError as error:
        raise InvalidError(f'"{cfg.name}" cannot be used: {error}; correct it, or choose another model') from error


@dataclass(frozen=True)
class Darknet:
    cfg: Path
    file: Path
    identity: Identity
    size: Size
    selection: Selection

    def network(self) -> DarknetNetwork:
        graph = _graph(self.cfg, str(self.identity.settings["config_sha256"]))
        with libraries.building():
            from labd.detectors.darknet_network import DarknetNetwork

            return DarknetNetwork(graph, weights.content(self.file, self.identity.weights_sha256), self.size).eval()

    def prove(self) -> None:
        try:
            with libraries.building():
                from labd.detectors.torch_runtime import TorchRuntime

                (output,) = TorchRuntime(self.network(), "cpu").run([np.zeros((1, *self.size, 3), np.uint8)])
            if np.isnan(output).any():
                raise ValueError("it computes NaN")
        except (ValueError, RuntimeError, IndexError) as error:
            raise InvalidError(
                f'detector "{self.identity.model}" cannot be used ({error}); '
                f"check that {self.file.name} is whole and was trained with {self.cfg.name}"
            ) from error

    def prepare(self, pixels: Rgb) -> Sequence[Array]:
        return [cv2.resize(pixels, self.size[::-1], interpolation=cv2.INTER_LINEAR)]

    def boxes(self, outputs: Sequence[Array], frame: Size) -> Boxes:
        # As shares of the frame and in float64, so that the shift which parts the classes in NMS rounds nothing.
        shares = self.selection.candidates(outputs[0]) / np.array([*self.size[::-1] * 2, 1, 1], np.float64)
        boxes = self.selection.keep(shares)
        boxes[:, :4] = boxes[:, :4].clip(0, 1) * (frame[::-1] * 2)
        return boxes.astype(np.float32)
