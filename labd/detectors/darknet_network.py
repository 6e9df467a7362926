"""A Darknet graph in torch, with gradients. Import it only inside `libraries.building()`."""

import math
import struct
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from labd.detectors.darknet_cfg import Graph, Layer
from labd.detectors.torch_runtime import planes

_EPSILON = 1e-6
"""OpenCV's, in batch normalisation."""
_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "leaky": partial(nn.LeakyReLU, 0.1),
    "relu": nn.ReLU,
    "mish": nn.Mish,
    "swish": nn.SiLU,
    "logistic": nn.Sigmoid,
}


class _Weights:
    """The numbers of a weights file, which has no structure but the order of the cfg."""

    def __init__(self, content: bytes) -> None:
        major, minor = struct.unpack("<2i", content[:8].ljust(8))
        self._content = content
        self.used_bytes = 20 if major * 10 + minor >= 2 else 16

    def take(self, *shape: int) -> Tensor:
        count = math.prod(shape)
        start, self.used_bytes = self.used_bytes, self.used_bytes + 4 * count
        if self.used_bytes > len(self._content):
            raise ValueError("the weights are truncated, or were made for a smaller cfg")
        return torch.from_numpy(np.frombuffer(self._content, "<f4", count, start).astype(np.float64).reshape(shape))


def _convolution(layer: Layer, inputs: int, weights: _Weights) -> nn.Module:
    size, groups, filters = layer.number("size", 1), layer.number("groups", 1), layer.channels
    bias, gain = weights.take(filters), torch.ones(filters)
    if layer.number("batch_normalize", 0):
        scale, mean, variance = weights.take(3, filters)
        gain = scale / (variance + _EPSILON).sqrt()
        bias = bias - mean * gain
    kernel = weights.take(filters, inputs // groups, size, size) * gain.view(-1, 1, 1, 1)
    padding = size // 2 if layer.number("pad", 0) else layer.number("padding", 0)
    convolution = nn.Conv2d(inputs, filters, size, layer.number("stride", 1), padding, groups=groups, device="meta")
    convolution.weight, convolution.bias = nn.Parameter(kernel.float(), False), nn.Parameter(bias.float(), False)
    return nn.Sequential(convolution, _ACTIVATIONS[layer.activation]())


def _pool(layer: Layer) -> nn.Module:
    """Darknet pads by one less than the window, with the odd cell at the right and the bottom."""
    stride = layer.number("stride", 1)
    size = layer.number("size", stride)
    if size % 2 or size == stride == 2:
        return nn.MaxPool2d(size, stride, (size - 1) // 2)
    return nn.Sequential(nn.ReplicationPad2d((size // 2 - 1, size // 2) * 2), nn.MaxPool2d(size, stride))


class _Route(nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.groups, self.group = layer.number("groups", 1), layer.number("group_id", 0)

    def forward(self, *inputs: Tensor) -> Tensor:
        parts = list(map(self._share, inputs)) if self.groups > 1 else inputs
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]

    def _share(self, features: Tensor) -> Tensor:
        count = int(features.shape[1]) // self.groups
        return features[:, self.group * count : (self.group + 1) * count]  # `chunk` is far slower in OpenVINO.


class _Shortcut(nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.activation = _ACTIVATIONS[layer.activation]()

    def forward(self, first: Tensor, *others: Tensor) -> Tensor:
        return torch.as_tensor(self.activation(sum(others, first)))


class Head(nn.Module):
    cells: Tensor
    anchors: Tensor

    def __init__(self, layer: Layer, size: tuple[int, int]) -> None:
        super().__init__()
        rows, columns = (torch.arange(side // layer.stride) for side in size)
        self.register_buffer("cells", torch.stack(torch.meshgrid(columns, rows, indexing="xy")).float())
        self.register_buffer("anchors", torch.tensor(layer.anchors)[..., None])
        self.stride, self.fields = layer.stride, layer.channels // len(layer.anchors)
        self.spread = float(layer.options.get("scale_x_y", 1))
        self.squashed = bool(layer.number("new_coords", 0))  # By the layer before, as in Scaled-YOLOv4.

    def forward(self, features: Tensor, corner: tuple[int, int] | None = None) -> Tensor:
        """With a `corner`, `features` are only the cells from that column and row on."""
        cells = self.cells
        if corner:
            cells = cells[:, corner[1] :, corner[0] :][:, : features.shape[2], : features.shape[3]]
        raw = torch.unflatten(features.flatten(2), 1, (-1, self.fields))
        squashed = raw if self.squashed else functional.sigmoid(raw)
        centre = ((squashed[:, :, :2] - 0.5) * self.spread + 0.5 + cells.flatten(1)) * self.stride
        extent = ((2 * raw[:, :, 2:4]) ** 2 if self.squashed else raw[:, :, 2:4].exp()) * self.anchors
        scores = squashed[:, :, 5:] * squashed[:, :, 4:5]
        return torch.cat([centre, extent, scores], 2).transpose(1, 2).flatten(2)


class DarknetNetwork(nn.Module):
    """From pictures of `size`, 0 to 255, to a column for each anchor: centre and extent in pixels, and class scores."""

    def __init__(self, graph: Graph, content: bytes, size: tuple[int, int]) -> None:
        super().__init__()
        weights, self.layers, self.steps = _Weights(content), graph.layers, nn.ModuleList()
        for index, layer in enumerate(graph.layers):
            match layer.kind:
                case "convolutional":
                    self.steps.append(_convolution(layer, graph.layers[index - 1].channels if index else 3, weights))
                case "maxpool":
                    self.steps.append(_pool(layer))
                case "upsample":
                    self.steps.append(nn.Upsample(scale_factor=layer.number("stride", 2)))
                case "shortcut":
                    self.steps.append(_Shortcut(layer))
                case "yolo":
                    self.steps.append(Head(layer, size))
                case "route" | "dropout":
                    self.steps.append(_Route(layer))
        if weights.used_bytes != len(content):
            raise ValueError(f"the weights have {len(content):,} bytes, and the cfg needs {weights.used_bytes:,}")
        self.last_reader = {source: index for index, layer in enumerate(graph.layers) for source in layer.sources}

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        outputs, heads = {-1: planes(pixels)}, []
        for index, (layer, step) in enumerate(zip(self.layers, self.steps, strict=True)):
            outputs[index] = step(*(outputs[source] for source in layer.sources))
            if layer.kind == "yolo":
                heads.append(outputs[index])
            outputs = {source: kept for source, kept in outputs.items() if self.last_reader.get(source, -1) > index}
        return (torch.cat(heads, 2),)
