"""A YOLO network from a TorchScript file. Import it only inside `libraries.building()`."""

import io
import json
from typing import Any, Self

import torch
from torch.jit._serialization import load  # torch has no public way to read these files.

from labd.detectors import libraries
from labd.detectors.torch_runtime import planes


class Scripted(torch.nn.Module):
    def __init__(self, content: bytes) -> None:
        super().__init__()
        self._content = content
        self.to("cpu")

    def to(self, device: str) -> Self:  # type: ignore[override]
        """Loads it anew: a trace keeps its anchors as constants, which nothing else moves."""
        extra = {"config.txt": b""}
        with libraries.building():
            model = load(io.BytesIO(self._content), device, extra)  # type: ignore[no-untyped-call]
        self.model = model.eval()
        self.metadata: dict[str, Any] = json.loads(extra["config.txt"] or "{}")
        return self

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        # Optimising would compile it again for each size of batch.
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            output = self.model(planes(pixels))
        return (output if isinstance(output, torch.Tensor) else output[0],)
