"""Turns any family's network into an OpenVINO file, once, and checks that the two agree."""

import logging
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from labd.detectors import cache, libraries
from labd.detectors.interface import Array, Detector, Runtime, Size

log = logging.getLogger(__name__)

_FILE = "network.xml"
_REFUSAL = "refused.txt"
_CAMERA_FRAMES = ((720, 1280), (480, 640))
"""Networks see 1080p at the same size as 720p, so these stand for all 16:9 and 4:3 frames."""
_TRACED_FRAME, _CHECKED_FRAME = (160, 640), (640, 200)


def converted(detector: Detector, folder: Path) -> Runtime | None:
    """The fast runtime, or None for a network that OpenVINO does not reproduce."""
    from labd.detectors.openvino_runtime import OpenVinoRuntime, shapes_of

    file = cache.kept_folder(folder, lambda draft: _convert(detector, draft / _FILE)) / _FILE
    if not file.exists():
        log.warning("OpenVINO does not reproduce a network, so torch runs it; see %s", folder / _REFUSAL)
        return None
    return OpenVinoRuntime(file, {shapes_of(_sample(detector, frame)) for frame in _CAMERA_FRAMES})


def _convert(detector: Detector, file: Path) -> None:
    with libraries.building():
        import openvino as ov

        from labd.detectors.openvino_runtime import OpenVinoRuntime, read_onnx

        if isinstance(network := detector.network(), bytes):
            ov.save_model(read_onnx(network), file, compress_to_fp16=False)
            return
        import torch
        from torch.jit import _freeze, _trace  # `torch.export` takes six times as long, and no TorchScript file.

        from labd.detectors.torch_runtime import TorchRuntime

        traced, checked = _sample(detector, _TRACED_FRAME), _sample(detector, _CHECKED_FRAME)
        expected = TorchRuntime(network, "cpu").run(checked)
        # Whatever differs between a wide and a tall frame is left free.
        shapes = [
            np.where(np.equal(a.shape, b.shape), a.shape, -1).tolist() for a, b in zip(traced, checked, strict=True)
        ]
        example = tuple(map(torch.from_numpy, traced))
        try:
            with torch.no_grad():
                trace = _trace.trace(network, example, check_trace=False)  # type: ignore[no-untyped-call]
                if any(isinstance(part, torch.jit.ScriptModule) for part in network.modules()):
                    trace = _freeze.freeze(trace.eval())  # The converter cannot follow a call into a loaded script.
                model = ov.convert_model(trace, example_input=example, input=list(map(ov.PartialShape, shapes)))
            # A trace can freeze the size that it saw, so it is checked at another.
            _compare(OpenVinoRuntime(model, usual=()).run(checked), expected)
        except Exception as error:  # The converter's errors share no class.
            file.with_name(_REFUSAL).write_text(str(error))
        else:
            ov.save_model(model, file, compress_to_fp16=False)


def _sample(detector: Detector, frame: Size) -> Sequence[Array]:
    """A batch of one picture of soft blotches: a flat one would hide a misplaced pixel."""
    blotches = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    return [array[None] for array in detector.prepare(np.asarray(cv2.resize(blotches, frame[::-1]), np.uint8))]


def _compare(outputs: Sequence[Array], expected: Sequence[Array]) -> None:
    for output, reference in zip(outputs, expected, strict=True):
        if output.shape != reference.shape or not abs(output - reference).max() <= 1e-4 * abs(reference).max():
            raise ValueError("the outputs differ")
