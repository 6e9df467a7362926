"""Runs a Darknet network on pictures that differ from a known one within a window. It needs torch.

A layer's cell is computed only if the change reaches it and a wanted box depends on it. Every other cell that is read
still has the value that it had for the known picture, so the result is that of a whole pass, but for rounding.
"""

import math
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from labd.detectors.darknet_cfg import Layer
from labd.detectors.darknet_network import DarknetNetwork, Head
from labd.detectors.interface import Array
from labd.detectors.torch_runtime import planes


class Window(NamedTuple):
    """Cells of one layer, or pixels. It may reach beyond them, into the padding."""

    left: int
    top: int
    right: int
    bottom: int

    def __bool__(self) -> bool:
        return self.left < self.right and self.top < self.bottom

    def __and__(self, other: Window) -> Window:
        return Window(*map(max, self[:2], other[:2], strict=True), *map(min, self[2:], other[2:], strict=True))

    def __or__(self, other: Window) -> Window:
        """The smallest that holds both."""
        if self and other:
            return Window(*map(min, self[:2], other[:2], strict=True), *map(max, self[2:], other[2:], strict=True))
        return self or other

    def of(self, features: Tensor, held: Window) -> Tensor:
        """A view of its cells in `features`, which holds the cells `held`."""
        return features[
            ..., self.top - held.top : self.bottom - held.top, self.left - held.left : self.right - held.left
        ]


NOTHING = Window(0, 0, 0, 0)


class _Reach(NamedTuple):
    """A layer's cell `i` reads `size` cells from `i // zoom * stride - padding` on."""

    size: int = 1
    stride: int = 1
    padding: int = 0
    zoom: int = 1

    def reads(self, cells: Window) -> Window:
        first = (cell // self.zoom * self.stride - self.padding for cell in cells[:2])
        last = ((cell - 1) // self.zoom * self.stride - self.padding + self.size for cell in cells[2:])
        return Window(*first, *last)

    def touched_by(self, cells: Window) -> Window:
        first = (((cell + self.padding - self.size) // self.stride + 1) * self.zoom for cell in cells[:2])
        last = (((cell - 1 + self.padding) // self.stride + 1) * self.zoom for cell in cells[2:])
        return Window(*first, *last) if cells else NOTHING


def _reach(layer: Layer, step: nn.Module) -> _Reach:
    match layer.kind:
        case "convolutional":
            convolution = cast(nn.Conv2d, cast(nn.Sequential, step)[0])
            return _Reach(convolution.kernel_size[0], convolution.stride[0], int(convolution.padding[0]))
        case "maxpool":
            size = layer.number("size", layer.number("stride", 1))
            return _Reach(size, layer.number("stride", 1), (size - 1) // 2)
        case "upsample":
            return _Reach(zoom=layer.number("stride", 2))
    return _Reach()


class Windowed:
    """Safe in several threads at once."""

    name = f"torch {torch.__version__} cpu float32, windowed"

    def __init__(self, network: DarknetNetwork, known: Array) -> None:
        """`known` is a picture as the network takes it."""
        self._steps = list(zip(network.layers, network.steps, strict=True))
        self._reaches = [_reach(layer, step) for layer, step in self._steps]
        self._heads = {index: step for index, (_, step) in enumerate(self._steps) if isinstance(step, Head)}
        self._known = {-1: planes(torch.tensor(known[None]))}
        with torch.inference_mode():
            for index, (layer, step) in enumerate(self._steps):
                inputs = [self._known[source] for source in layer.sources]
                self._known[index] = inputs[0] if index in self._heads else step(*inputs)
            self.output: Array = torch.cat([head(self._known[index]) for index, head in self._heads.items()], 2)[
                0
            ].numpy()
            """The network's own output for `known`."""
        self._whole = {index: Window(0, 0, own.shape[3], own.shape[2]) for index, own in self._known.items()}

    @torch.inference_mode()
    def run(self, pictures: Array, changed: Window, wanted: Window) -> Array:
        """The output's columns for every anchor whose box can have its centre in `wanted`, and a few more."""
        asked = {index: self._cells_around(wanted, head) & self._whole[index] for index, head in self._heads.items()}
        windows = self._to_compute(changed, asked)
        pixels = torch.from_numpy(pictures[:, changed.top : changed.bottom, changed.left : changed.right])
        fresh = {-1: planes(pixels)}

        def read(source: int, cells: Window, padding: float = 0) -> Tensor:
            if cells == windows[source]:
                return fresh[source]
            shape = len(pictures), self._known[source].shape[1], cells.bottom - cells.top, cells.right - cells.left
            features, inside = torch.empty(shape, memory_format=torch.channels_last), cells & self._whole[source]
            if inside != cells:
                features.fill_(padding)
            inside.of(features, cells).copy_(inside.of(self._known[source], self._whole[source]))
            if new := cells & windows[source]:
                new.of(features, cells).copy_(new.of(fresh[source], windows[source]))
            return features

        columns = []
        for index, ((layer, step), reach) in enumerate(zip(self._steps, self._reaches, strict=True)):
            if index in asked:
                columns.append(step(read(index - 1, asked[index]), asked[index][:2]))
            elif windows[index]:
                cells, padding = reach.reads(windows[index]), -math.inf if layer.kind == "maxpool" else 0
                features = _unpadded(layer, step, reach, [read(source, cells, padding) for source in layer.sources])
                fresh[index] = windows[index].of(features, reach.touched_by(cells)) if reach.zoom > 1 else features
        return torch.cat(columns, 2).numpy()

    @staticmethod
    def _cells_around(pixels: Window, head: Head) -> Window:
        beyond = max(head.spread - 1, 0) / 2  # How far, in cells, a centre can lie outside its own.
        first = (math.floor(each / head.stride - beyond) for each in pixels[:2])
        return Window(*first, *(math.ceil(each / head.stride + beyond) for each in pixels[2:]))

    def _to_compute(self, changed: Window, asked: dict[int, Window]) -> dict[int, Window]:
        """For each layer, the cells that both differ and are needed."""
        differs = {-1: changed}
        for index, (layer, _) in enumerate(self._steps):
            touched = NOTHING
            for source in layer.sources:
                touched |= self._reaches[index].touched_by(differs[source])
            differs[index] = touched & self._whole[index]
        needed = dict.fromkeys(differs, NOTHING) | asked
        for index, (layer, _) in reversed(list(enumerate(self._steps))):
            needed[index] &= differs[index]
            for source in layer.sources if needed[index] else ():
                needed[source] |= self._reaches[index].reads(needed[index])
        return needed | {-1: changed}


def _unpadded(layer: Layer, step: nn.Module, reach: _Reach, inputs: list[Tensor]) -> Tensor:
    """What the layer makes of inputs that hold its padding already."""
    if layer.kind == "maxpool":
        return functional.max_pool2d(inputs[0], reach.size, reach.stride)
    if layer.kind == "convolutional":
        own, activation = cast(tuple[nn.Conv2d, nn.Module], step)
        return cast(
            Tensor, activation(functional.conv2d(inputs[0], own.weight, own.bias, own.stride, groups=own.groups))
        )
    return cast(Tensor, step(*inputs))
