"""What a picture reflects once it is printed: as assumed, or as a proof has shown."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from labd.imaging.pasting import Layer
from labd.twin.files import NODES, Proof

INK, PAPER = 0.03, 0.88
"""Reflectances."""


@dataclass(frozen=True)
class Paper:
    gains: Tensor
    """For each channel, how much brighter white is than the scene's own surfaces suggest."""
    shifts: Tensor
    """3 × blue × green × red: what the printer and the camera add to each colour, in sRGB."""
    blur_px: Tensor
    """The sigma of the printer and the lens together."""

    @classmethod
    def of(cls, proof: Proof) -> Paper:
        shifts = torch.tensor(proof.shifts).view(3, NODES, NODES, NODES)
        return cls(torch.tensor(proof.gains), shifts, torch.tensor(proof.blur_px))

    def stored(self) -> Proof:
        return Proof(gains=self.gains.tolist(), shifts=self.shifts.flatten().tolist(), blur_px=self.blur_px.item())

    def blurred(self, layer: Layer) -> Layer:
        """Within its own outline."""
        reach = math.ceil(3 * self.blur_px.item())
        taps = (-0.5 * (torch.arange(-reach, reach + 1) / self.blur_px) ** 2).softmax(0).to(layer.colors)
        planes = torch.cat([layer.colors, layer.cover])[:, None]
        for kernel in (taps.view(1, 1, 1, -1), taps.view(1, 1, -1, 1)):
            planes = functional.conv2d(planes, kernel, padding="same")
        return replace(layer, colors=planes[:3, 0] / (planes[3] + 1e-9) * layer.cover)


def reflectances(patch: Tensor, paper: Paper | None) -> Tensor:
    """Of a print of an sRGB picture. A fourth channel is alpha, and stays."""
    colors = patch[:3].clamp(0, 1)
    if paper:
        places = colors.permute(1, 2, 0)[None, None] * 2 - 1
        shifts = functional.grid_sample(paper.shifts[None].to(patch), places, padding_mode="border", align_corners=True)
        colors = colors + shifts[0, :, 0]
    linear = torch.where(colors < 0.04045, colors / 12.92, ((colors.abs() + 0.055) / 1.055) ** 2.4)
    reflected = INK + (PAPER - INK) * linear
    return torch.cat([reflected * paper.gains.to(patch)[:, None, None] if paper else reflected, patch[3:]])
