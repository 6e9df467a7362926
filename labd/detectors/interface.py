"""The two halves of scoring: a detector knows its family's rules, and a runtime computes any family's network."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from labd.core.scoring import DetectorRequest, Folders, Identity
from labd.imaging.reading import Rgb

if TYPE_CHECKING:
    import torch

Array = NDArray[Any]
Boxes = NDArray[np.float32]
"""One row of `BOX_FIELDS` for each box."""
Size = tuple[int, int]
"""Height and width."""


class Detector(Protocol):
    def network(self) -> torch.nn.Module | bytes:
        """Maps batches of `prepare`'s arrays to a tuple of batched tensors. Not called if a conversion is cached.

        Bytes are an ONNX file, which runs on the CPU.
        """

    def prepare(self, pixels: Rgb) -> Sequence[Array]:
        """The network's inputs for one frame, without a batch axis."""

    def boxes(self, outputs: Sequence[Array], frame: Size) -> Boxes:
        """The detections in the network's outputs for one frame, in that frame's pixels."""


class Runtime(Protocol):
    name: str
    batch: int
    """How many frames `run` takes at most."""

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        """The network's outputs for one batch. Safe in several threads at once."""


class Family(Protocol):
    """A module that handles one kind of weights."""

    def describe(self, request: DetectorRequest, folders: Folders) -> Identity: ...

    def detector(self, identity: Identity, folders: Folders) -> Detector:
        """Called for every task, so it is cheap. Raises if the weights are no longer those of `identity`."""
