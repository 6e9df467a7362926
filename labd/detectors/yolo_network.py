"""The part of an Ultralytics detector that needs torch. Import it only inside `libraries.building()`."""

import pickle
import re
import tempfile
from pathlib import Path
from typing import Any

import torch
from ultralytics.nn import tasks
from ultralytics.nn.tasks import DetectionModel, load_checkpoint
from ultralytics.utils.checks import check_imgsz

from labd.core.errors import InvalidError
from labd.detectors import weights
from labd.detectors.torch_runtime import planes
from labd.detectors.yolo import MAX_BOXES

_CLASSIC = re.compile(rb"models\.yolo\n(?:Detection)?Model\n")
"""How a pickle names the class of a classic YOLOv5 model."""
_REFUSED = re.compile(r"GLOBAL ([\w.]+)")
"""How torch's restricted unpickler names an object that is not on its allowlist."""

# ULTRALYTICS_SAFE_LOAD sets this too, but only in a process that has not yet imported ultralytics.
tasks.SAFE_LOAD = True  # type: ignore[attr-defined]


class YoloNetwork(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        # As `predict` does: a model that still has both heads is run with the one that needs NMS.
        model.end2end = False
        self.model = model.fuse(verbose=False)
        head = model.model[-1]
        head.export = True  # Boxes alone, without the feature maps.
        head.dynamic = True  # Anchors follow the input's size, and are not frozen into a trace.
        head.max_det = max(MAX_BOXES, model.ckpt_max_det or 0)
        stride = max(int(model.stride.max()), 32)
        input_size = check_imgsz(model.args["imgsz"], stride=stride, min_dim=2)  # type: ignore[no-untyped-call]
        self.facts = {
            "names": [str(model.names[index]) for index in range(head.nc)],
            "settings": {
                "input_size": input_size,
                "stride": stride,
                "nms": not model.end2end,
                "max_boxes": head.max_det,
            },
        }

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        return (self.model(planes(pixels)),)


def load(file: Path, sha256: str) -> YoloNetwork:
    content = weights.content(file, sha256)
    if _CLASSIC.search(content):
        raise InvalidError(
            f'detector "{file.name}" is a classic YOLOv5 checkpoint, which only that repository\'s code can load; '
            f"there, run `python export.py --weights {file.name} --include onnx torchscript`, "
            f"and put {file.stem}.onnx or {file.stem}.torchscript in {file.parent}"
        )
    try:
        # Under a neutral name: given `yolov5n.pt`, ultralytics would download `yolov5nu.pt` and load that.
        with tempfile.NamedTemporaryFile(prefix="weights-", suffix=".pt") as copy:
            copy.write(content)
            copy.flush()
            model, _ = load_checkpoint(copy.name)  # type: ignore[no-untyped-call]
    except Exception as error:  # Unpickling can raise anything.
        if isinstance(error.__cause__, pickle.UnpicklingError) and (name := _REFUSED.search(str(error.__cause__))):
            raise InvalidError(
                f'detector "{file.name}" needs the Python object {name[1]}, which the safe loader refuses because it '
                "could run code; if you trust the file, export it to ONNX or TorchScript with ultralytics"
            ) from error
        raise InvalidError(
            f'detector "{file.name}" is damaged or is not a checkpoint of the ultralytics package '
            f"({error.__cause__ or error!r}); replace the file"
        ) from error
    # Not `isinstance`: the models for masks, poses and RT-DETR are subclasses, and lay their outputs out otherwise.
    detects = type(model) is DetectionModel
    if not detects or model.yaml.get("channels", 3) != 3:
        kind = "not for RGB images" if detects else f"a {type(model).__name__}"
        raise InvalidError(f'detector "{file.name}" is {kind}; use a YOLO detection model, such as yolo11n')
    network = YoloNetwork(model).eval()
    with torch.inference_mode():
        (output,) = network(torch.zeros(1, 256, 256, 3, dtype=torch.uint8))
    if output.isnan().any():
        raise InvalidError(f'detector "{file.name}" computes NaN; use a checkpoint from before its training diverged')
    return network
