"""How a print would be lit at each spot, worked out from how the scene's own surfaces answer each light.

A pixel under any light is close to one 3 × 3 matrix times the same pixel under a neutral mix of lights, scaled by a
smooth field. The surfaces' own colours cancel in both, so that no texture shows through a print.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from labd.imaging.pasting import Layer
from labd.twin.numbers import Floats
from labd_drivers.colors import SRGB_TO_XYZ

COARSE_PX, NODES = 128, 48
NEAR, FAR = 0.03, 0.15
"""As shares of the width: the finest shadow that falls on a print, and the reach of the search for white."""
WHITEST, BRIGHTEST_SURFACE = 0.995, 0.8
"""The quantile of the scene that is taken for white, and its reflectance."""


@dataclass(frozen=True)
class Shading:
    inks: Tensor
    """3 × 3: from a print's red, green and blue to the camera's."""
    matrices: Tensor
    """Lights × 3 × 3."""
    nearby: Tensor
    """Lights × 3 × rows × columns: the mean response round each node, of surfaces scaled to one brightness."""
    neutral: Tensor
    """3 × rows × columns: the same under the neutral mix."""
    white: Tensor
    """3 × rows × columns: a perfect white under the neutral mix."""

    @classmethod
    def of(cls, responses: Floats, neutral: Floats, colorless: bool) -> Shading:
        """`responses` is lights × 3 × height × width, and `neutral` the amounts of the mix."""
        coarse = _shrunk(responses, COARSE_PX).astype(np.float64)
        scene = np.einsum("kc,kchw->chw", neutral, coarse).clip(0) + 1e-9
        size = scene.mean(0)
        scale = 1 / (size + 0.2 * np.median(size))
        colors, answers = (scene * scale).reshape(3, -1), (coarse * scale).reshape(len(coarse), 3, -1)
        # Where the scene lacks colours, each channel is simply scaled.
        plain = ((answers * colors).sum(2) / (colors * colors).sum(1))[..., None] * np.eye(3)
        gram = colors @ colors.T
        ridge = 1e-3 * np.trace(gram) / 3
        matrices = (answers @ colors.T + ridge * plain) @ np.linalg.inv(gram + ridge * np.eye(3))
        fields = [_blurred(coarse * scale, NEAR), _blurred(scene * scale, NEAR), _white(scene)]
        inks = np.tile(SRGB_TO_XYZ[1], (3, 1)) if colorless else np.eye(3)
        parts = [inks, matrices, *(_shrunk(field, NODES) for field in fields)]
        return cls(*(torch.from_numpy(part.astype(np.float32)) for part in parts))

    def to(self, device: torch.device | str) -> Shading:
        return Shading(*(part.to(device) for part in vars(self).values()))

    def lit(self, layer: Layer, amounts: Tensor, origin: tuple[int, int], frame: tuple[int, int]) -> Tensor:
        """The light from a layer of reflectances, in a window of the frame whose left and top are `origin`."""
        matrix = torch.einsum("kc,kcj->cj", amounts, self.matrices)
        seen = torch.einsum("kc,kchw->chw", amounts, self.nearby).clamp(min=0)
        expected = torch.einsum("cj,jhw->chw", matrix, self.neutral).clamp(min=0)
        # A channel with next to no light of its own follows the other two.
        strength = (seen + 0.3 * seen.mean(0) + 1e-9) / (expected + 0.3 * expected.mean(0) + 1e-9)
        nodes = strength[:, None] * matrix[:, :, None, None] * self.white
        down = _between(layer.rows, origin[1], frame[1], nodes.shape[2]).to(nodes)
        across = _between(layer.columns, origin[0], frame[0], nodes.shape[3]).to(nodes)
        return ((down @ nodes @ across.T) * torch.einsum("cj,jhw->chw", self.inks, layer.colors)).sum(1)


def _white(scene: Floats) -> Floats:
    """No picture tells a dim corner from a dark surface, so half of a fall in the brightest surfaces is put to each."""
    capped = np.minimum(scene, np.quantile(scene, WHITEST, axis=(1, 2), keepdims=True))
    tint = (capped**6).mean((1, 2), keepdims=True) ** (1 / 6)
    brightness = (capped / tint).mean(0)
    around = _blurred(brightness**6, FAR) ** (1 / 6)
    return np.asarray(tint * np.quantile(brightness, WHITEST) / BRIGHTEST_SURFACE * np.sqrt(around / around.max()))


def _between(pixels: slice, origin: int, size: int, nodes: int) -> Tensor:
    """Pixels × nodes: the weights of linear interpolation."""
    places = ((torch.arange(pixels.start, pixels.stop) + origin + 0.5) * nodes / size - 0.5).clamp(0, nodes - 1)
    return (1 - (places[:, None] - torch.arange(nodes)).abs()).clamp(min=0)


def _shrunk(planes: Floats, longest: int) -> Floats:
    height, width = planes.shape[-2:]
    share = min(longest / max(height, width), 1)
    size = max(round(width * share), 1), max(round(height * share), 1)
    small = [cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes.reshape(-1, height, width)]
    return np.reshape(small, (*planes.shape[:-2], size[1], size[0]))


def _blurred(planes: Floats, share: float) -> Floats:
    flat = planes.reshape(-1, *planes.shape[-2:])
    return np.reshape([cv2.GaussianBlur(plane, (0, 0), share * planes.shape[-1]) for plane in flat], planes.shape)
