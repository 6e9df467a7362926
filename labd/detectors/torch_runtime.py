"""Runs a network in torch at full float32. Import it only inside `libraries.building()`."""

import threading
from collections.abc import Sequence

import torch

from labd.detectors.interface import Array


def planes(pixels: torch.Tensor) -> torch.Tensor:
    """Pictures as the YOLOs take them: channels first, from 0 to 1."""
    return (pixels.float() / 255).permute(0, 3, 1, 2)  # In this order, OpenVINO moves no pixel.


class TorchRuntime:
    def __init__(self, network: torch.nn.Module, device: str) -> None:
        self.name = f"torch {torch.__version__} {device} float32"
        self.batch = 1
        if device == "cuda":
            self.name += f" ({torch.cuda.get_device_name()})"
            self.batch = 8
            # Beside the switch that `libraries.confine` sets, which comes too late if CUDA was already in use.
            torch.backends.cudnn.allow_tf32 = False
            torch.backends.cuda.matmul.allow_tf32 = False
        self._device = device
        self._network = network.to(device)
        self._lock = threading.Lock()  # Networks keep state between layers, such as their anchors.

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        with self._lock, torch.inference_mode():
            outputs = self._network(*(torch.from_numpy(array).to(self._device) for array in inputs))
            return [output.cpu().numpy() for output in outputs]
