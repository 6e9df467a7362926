"""A detector as a differentiable function, from pictures to every anchor's box and confidences.

It is for training, and gives up precision for speed: no reported score comes from here. Import it only inside
`libraries.building()`.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from labd.core.errors import InvalidError
from labd.core.scoring import Folders, Identity
from labd.detectors import darknet, exports, families, huggingface, yolo
from labd.detectors.interface import Array, Detector, Size

Forward = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From B × 3 × H × W, 0 to 1, to corners in those pixels (B × anchors × 4) and confidences (B × anchors × classes)."""


class Differentiable:
    def __init__(self, identity: Identity, folders: Folders, labels: Sequence[str], device: str) -> None:
        """It computes only the confidences of `labels`, in that order."""
        if identity.family not in _FAMILIES:
            raise InvalidError(
                f'"{identity.model}" gives no gradients: only its own package knows how its outputs become '
                "confidences. Train on an Ultralytics, Darknet, TorchScript or Hugging Face detector"
            )
        self._detector = families.of(identity).detector(identity, folders)
        if isinstance(network := self._detector.network(), bytes):
            raise InvalidError(
                f'"{identity.model}" gives no gradients, since it is an ONNX file; use its TorchScript export'
            )
        network = network.to(device).requires_grad_(False)
        quick = torch.cuda.is_bf16_supported(False) if device == "cuda" else torch.cpu._is_avx512_bf16_supported()
        # A trace has its types written into it.
        self.dtype = torch.bfloat16 if quick and not isinstance(self._detector, exports.Export) else torch.float32
        classes = [identity.labels.index(label) for label in labels]
        self.forward: Forward = _FAMILIES[identity.family](network, self._detector, classes, self.dtype)
        self.sizes = cache(self._sizes)

    def _sizes(self, frame: Size) -> tuple[Size, Size]:
        """What a frame of this size is scaled to, and the input that this is padded to: read off a white picture."""
        plane = _planes(self._detector, frame, 255)[0]
        white = plane > plane.max() - 0.01 * abs(plane.max())
        return (int(white.any(axis=1).sum()), int(white.any(axis=0).sum())), (plane.shape[0], plane.shape[1])


def _planes(detector: Detector, frame: Size, level: int) -> Array:
    prepared = detector.prepare(np.full((*frame, 3), level, np.uint8))[0]
    return prepared.transpose(2, 0, 1) if prepared.dtype == np.uint8 else prepared


def _corners(centred: Tensor) -> Tensor:
    centre, half = centred[..., :2].detach(), centred[..., 2:4].detach() / 2
    return torch.cat([centre - half, centre + half], -1)


def _cast(module: nn.Module, dtype: torch.dtype) -> None:
    module.register_forward_pre_hook(lambda _, inputs: (inputs[0].to(dtype),))


def _ultralytics(network: Any, _: Detector, classes: list[int], dtype: torch.dtype) -> Forward:
    model, head = network.model, network.model.model[-1]
    branches, head.nc = head.one2one if head.end2end else head.one2many, len(classes)
    for branch in branches["cls_head"]:
        last = branch[-1]
        last.weight, last.bias = nn.Parameter(last.weight[classes], False), nn.Parameter(last.bias[classes], False)
    for branch in branches["box_head"]:
        branch.register_forward_pre_hook(lambda _, inputs: (inputs[0].detach(),))

    def every_anchor(features: list[Tensor]) -> Tensor:
        raw = head.forward_head(features, **branches)
        # The anchors take the features' type, and bfloat16 would round a box by pixels.
        shapes = [torch.empty_like(each[:, :1], dtype=torch.float32) for each in features]
        decoded: Tensor = head._inference({name: raw[name].float() for name in ("boxes", "scores")} | {"feats": shapes})
        return decoded.transpose(1, 2)

    head.forward = every_anchor
    model.to(dtype, memory_format=torch.channels_last)
    head.dfl.float()

    def forward(images: Tensor) -> tuple[Tensor, Tensor]:
        rows = model(images.to(dtype, memory_format=torch.channels_last))
        return rows[..., :4].detach() if head.end2end else _corners(rows), rows[..., 4:]

    return forward


def _darknet(network: Any, _: Detector, classes: list[int], dtype: torch.dtype) -> Forward:
    _cast(network.steps[0], dtype)
    for layer, step in zip(network.layers, network.steps, strict=True):
        if layer.kind == "yolo":
            _cast(step, torch.float32)
        else:
            step.to(dtype, memory_format=torch.channels_last)

    def forward(images: Tensor) -> tuple[Tensor, Tensor]:
        rows = network(_as_pixels(images))[0].transpose(1, 2)
        return _corners(rows), rows[..., 4:][..., classes]

    return forward


def _export(network: Any, detector: Any, classes: list[int], _: torch.dtype) -> Forward:
    def forward(images: Tensor) -> tuple[Tensor, Tensor]:
        rows = torch.cat([network(pixels[None])[0] for pixels in _as_pixels(images)])
        if detector.classic:
            return _corners(rows), rows[..., 5:][..., classes] * rows[..., 4:5]
        if detector.selection.iou is None:
            return rows[..., :4].detach(), rows[..., 4:5] * (rows[..., 5:] == rows.new_tensor(classes))
        rows = rows.transpose(1, 2)
        return _corners(rows), rows[..., 4:][..., classes]

    return forward


def _transformer(network: Any, detector: Detector, classes: list[int], dtype: torch.dtype) -> Forward:
    black, white = (torch.from_numpy(_planes(detector, (64, 64), level)[:, :1, :1].copy()) for level in (0, 255))

    def forward(images: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(images.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            logits, boxes = network(black.to(images) + images * (white - black).to(images))
        # A model that has a class for "nothing" shares one probability among its classes.
        shared = logits.shape[-1] > network.model.config.num_labels
        scores = functional.softmax(logits.float(), -1) if shared else logits.float().sigmoid()
        return _corners(boxes.float()) * images.new_tensor(images.shape[:1:-1] * 2), scores[..., classes]

    return forward


def _as_pixels(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1) * 255


_FAMILIES: dict[str, Callable[[Any, Detector, list[int], torch.dtype], Forward]] = {
    yolo.FAMILY: _ultralytics,
    darknet.FAMILY: _darknet,
    exports.CLASSIC: _export,
    exports.ULTRALYTICS: _export,
    huggingface.FAMILY: _transformer,
}
