"""Keeps the model libraries from installing, reporting usage, printing, rounding, or writing in the home folder."""

import contextlib
import os
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

_SWITCHES = {
    "YOLO_AUTOINSTALL": "false",
    "YOLO_OFFLINE": "true",  # Also stops its usage events, and its DNS probe on import.
    "YOLO_VERBOSE": "false",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",  # ONNX Runtime, which tests and a lab's own detectors may use.
    # TF32 keeps 10 bits of each factor. Torch's own switch does not reach a TorchScript trace, which has it written in.
    "NVIDIA_TF32_OVERRIDE": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}
_FOLDERS = {"YOLO_CONFIG_DIR": "settings", "HF_XET_CACHE": "xet", "CUDA_CACHE_PATH": "cuda"}
_BUILDING = threading.RLock()


def confine(cache: Path) -> None:
    """The libraries read these when imported, which is why no module here imports one at its top."""
    wanted = _SWITCHES | {name: str(cache.absolute() / folder) for name, folder in _FOLDERS.items()}
    # Writing the environment races with native threads that read it, so only the first call writes.
    os.environ.update({name: value for name, value in wanted.items() if os.environ.get(name) != value})


@contextlib.contextmanager
def building() -> Iterator[None]:
    """Held to import, load or trace a model: the libraries patch process-wide state while they do."""
    with _BUILDING, warnings.catch_warnings(action="ignore"):
        yield
