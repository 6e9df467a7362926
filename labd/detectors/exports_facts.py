"""Tries an exported file, and says what it is. Import it only inside `libraries.building()`."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from labd.core.errors import InvalidError
from labd.detectors.interface import Array

_Opened = tuple[dict[str, Any], list[int] | None, Callable[[list[int]], Array]]
"""Its metadata, its input size unless that is free, and its output for a black picture of a size."""


def facts_of(name: str, content: bytes) -> dict[str, Any]:
    try:
        return _facts(*(_onnx if name.endswith(".onnx") else _torchscript)(content))
    except Exception as error:  # The two loaders raise whatever they meet.
        reason = str(error).strip().rpartition("\n")[2][:300]
        raise InvalidError(
            f'detector "{name}" cannot be used ({reason}); export a YOLO detection model at float32, '
            "with a batch of 1 and without NMS"
        ) from error


def _facts(metadata: dict[str, Any], fixed: list[int] | None, run: Callable[[list[int]], Array]) -> dict[str, Any]:
    classic = "task" not in metadata
    if metadata.get("task", "detect") != "detect" or "RTDETR" in f"{metadata.get('head')}{metadata.get('description')}":
        raise ValueError(f"it is a model of another kind: {metadata['task']}, {metadata.get('head')}")
    if metadata.get("args", {}).get("nms"):
        raise ValueError("its own NMS would hide the boxes under a confidence that was fixed when it was exported")
    names = metadata.get("names") or []
    if isinstance(names, dict):
        names = [names[key] for key in sorted(names, key=int)]
    side = 640 if classic else max(metadata.get("imgsz", [640]))
    size, nms = fixed or [side, side], not metadata.get("end2end")
    output = run(size)
    if output.dtype != np.float32 or np.isnan(output).any():
        raise ValueError("it computes NaN" if output.dtype == np.float32 else f"it computes in {output.dtype}")
    classes = len(names) or output.shape[-1] - 5
    axis, fields = (2, classes + 5) if classic else (1, classes + 4) if nms else (2, 6)
    laid_out = output.ndim == 3 and output.shape[axis] == fields and classes > 0
    # With no metadata to go by, the layout is all that tells classic YOLOv5 from any other network.
    if not laid_out or (classic and not (output.shape[1] > fields and (abs(output[..., 4:] - 0.5) <= 0.5).all())):
        raise ValueError(f"its output, of shape {output.shape}, is not that of a YOLO detector")
    return {
        "classic": classic,
        "names": list(map(str, names)),
        "classes": classes,
        "size": size,
        "fixed": fixed is not None,
        "stride": max(int(metadata.get("stride", 32)), 32),
        "nms": nms,
    }


def _onnx(content: bytes) -> _Opened:
    from labd.detectors.openvino_runtime import OpenVinoRuntime, read_onnx

    model = read_onnx(content)
    found = model.get_rt_info(["framework"]).astype(dict) if model.has_rt_info(["framework"]) else {}
    metadata = {key: value.astype(str) for key, value in found.items()}
    for key in metadata.keys() & {"names", "args", "end2end", "imgsz"}:
        metadata[key] = ast.literal_eval(metadata[key])
    shape = model.input().get_partial_shape()
    fixed = [shape[2].get_length(), shape[3].get_length()] if shape[2].is_static else None
    runtime = OpenVinoRuntime(model, usual=())
    return metadata, fixed, lambda size: runtime.run([np.zeros((1, 3, *size), np.float32)])[0]


def _torchscript(content: bytes) -> _Opened:
    from labd.detectors.torch_runtime import TorchRuntime
    from labd.detectors.torchscript import Scripted

    network = Scripted(content)
    fixed = network.metadata.get("imgsz") or network.metadata.get("shape", [640, 640])[-2:]
    return network.metadata, fixed, lambda size: TorchRuntime(network, "cpu").run([np.zeros((1, *size, 3), "u1")])[0]
