"""Runs a converted network on the CPU at float32. Import it only after `libraries.confine()`."""

import threading
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from pathlib import Path

import openvino as ov

from labd.detectors.interface import Array
from labd.imaging.threads import CORES, FILES_AT_ONCE

Shapes = tuple[tuple[int, ...], ...]

_CONFIG = {
    # Left alone it picks bfloat16 on recent CPUs and float16 on Arm, which moves scores by tenths.
    "INFERENCE_PRECISION_HINT": "f32",
    "EXECUTION_MODE_HINT": "ACCURACY",
    "NUM_STREAMS": str(FILES_AT_ONCE),
    "INFERENCE_NUM_THREADS": CORES,
    "ENABLE_HYPER_THREADING": True,
    "ENABLE_CPU_PINNING": False,  # A pinned thread could not leave the core on which the capture loop runs.
}
_MAX_SHAPES = 64
"""A compilation keeps kernels for each shape that it meets, megabytes at a time, so it is then made afresh."""


# OpenVINO sets up its link to NumPy on first use, and a second thread that arrives meanwhile deadlocks on the GIL.
_first_use, _warm = threading.Lock(), threading.Event()


def shapes_of(inputs: Sequence[Array]) -> Shapes:
    return tuple(array.shape for array in inputs)


def read_onnx(content: bytes) -> ov.Model:
    return ov.Core().read_model(content)


class _Compilation:
    def __init__(self, model: ov.CompiledModel) -> None:
        self.seen: set[Shapes] = set()
        self._model = model
        self._thread = threading.local()

    def request(self) -> ov.InferRequest:
        if not hasattr(self._thread, "request"):
            self._thread.request = self._model.create_infer_request()
        return self._thread.request


class OpenVinoRuntime:
    """Each of the `usual` shapes gets a compilation of its own, which is faster; all others share one."""

    name = f"openvino {ov.__version__.partition('-')[0]} cpu float32"
    batch = 1

    def __init__(self, model: Path | ov.Model, usual: Collection[Shapes]) -> None:
        self._core = ov.Core()
        self._model = self._core.read_model(model) if isinstance(model, Path) else model
        self._usual = usual
        self._compiled: dict[Shapes | None, _Compilation] = {}
        self._lock = threading.Lock()

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        request = self._compilation(shapes_of(inputs)).request()
        with nullcontext() if _warm.is_set() else _first_use:
            outputs = tuple(request.infer(list(inputs), share_inputs=True).to_tuple())
            _warm.set()
        return outputs

    def _compilation(self, shapes: Shapes) -> _Compilation:
        key = shapes if shapes in self._usual else None
        with self._lock:
            if key not in self._compiled or len(self._compiled[key].seen) > _MAX_SHAPES:
                model = self._model.clone()
                if key:
                    model.reshape(dict(enumerate(map(ov.PartialShape, key))))
                self._compiled[key] = _Compilation(self._core.compile_model(model, "CPU", _CONFIG))
            self._compiled[key].seen.add(shapes)
            return self._compiled[key]
