"""Chooses a runtime for a detector, and keeps the last few between tasks."""

import ctypes
import functools
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from labd.core.scoring import Folders, Identity
from labd.detectors import cache, families, libraries, options
from labd.detectors.conversion import converted
from labd.detectors.interface import Detector, Runtime

KEPT = 4


@dataclass
class _Slot:
    """Has a lock of its own, so that converting one model does not hold up tasks for another."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    runtime: Runtime | None = None


_slots: OrderedDict[Path, _Slot] = OrderedDict()
_slots_lock = threading.Lock()


def load(identity: Identity, folders: Folders) -> tuple[Detector, Runtime]:
    detector = families.of(identity).detector(identity, folders)
    settings = {name: value for name, value in identity.settings.items() if name not in options.AFTER_THE_NETWORK}
    folder = folders.cache / "openvino" / cache.digest(identity.weights_sha256, settings, cache.versions())
    with _slots_lock:
        slot = _slots[folder] = _slots.pop(folder, _Slot())
        if len(_slots) > KEPT:
            _slots.popitem(last=False)
    with slot.lock:
        if slot.runtime is None:
            slot.runtime = _runtime(detector, folder)
        return detector, slot.runtime


def _runtime(detector: Detector, folder: Path) -> Runtime:
    runtime = in_torch(detector, "cuda") if has_gpu() else None
    return runtime or converted(detector, folder) or cast(Runtime, in_torch(detector, "cpu"))


def in_torch(detector: Detector, device: str) -> Runtime | None:
    """None for an ONNX file."""
    with libraries.building():
        from labd.detectors.torch_runtime import TorchRuntime

        network = detector.network()
        return None if isinstance(network, bytes) else TorchRuntime(network, device)


@functools.cache
def has_gpu() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")  # Without NVIDIA's driver there is no need to spend seconds importing torch.
    except OSError:
        return False
    with libraries.building():
        import torch

        return torch.cuda.is_available()
