"""A twin that renders: lights added, a print lit, the camera's curve, noise and clipping."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from labd.core.factors import Values
from labd.core.twins import TwinFacts
from labd.imaging.pasting import Quad, layer_of
from labd.twin.curve import STEPS
from labd.twin.files import Header, read_header, read_responses
from labd.twin.noise import Noise
from labd.twin.numbers import Floats
from labd.twin.paper import Paper, reflectances
from labd.twin.saturation import saturated
from labd.twin.shading import Shading

Window = tuple[slice, slice]
"""Rows and columns."""


@dataclass(frozen=True, eq=False)
class Twin:
    header: Header
    facts: TwinFacts
    responses: Tensor
    """Lights × 3 × height × width, in linear light."""
    tables: Tensor
    shading: Shading
    noise: Noise
    paper: Paper | None

    @classmethod
    def of(cls, header: Header, responses: Floats) -> Twin:
        tables = torch.from_numpy(np.array([curve.table for curve in header.curves]))
        shading = Shading.of(responses, np.array(header.neutral), header.colorless)
        paper = Paper.of(header.proof) if header.proof else None
        return cls(header, header.facts, torch.from_numpy(responses), tables, shading, header.noise, paper)

    @staticmethod
    def load(path: Path) -> Twin:
        """The last two are kept."""
        return _load(path, path.stat().st_mtime_ns if path.exists() else 0)

    def resized(self, width: int) -> Twin:
        """Corners are then in the new size's pixels."""
        if width == self.facts.width:
            return self
        height, share = max(round(self.facts.height * width / self.facts.width), 1), width / self.facts.width
        responses = functional.interpolate(self.responses, (height, width), mode="bilinear", antialias=True)
        # Detectors shrink a frame by sampling, which averages four pixels at most.
        spread = [each * min(max(share, 0.5), 1) for each in self.noise.spread]
        facts = self.facts.model_copy(update={"width": width, "height": height})
        noise = Noise(spread=spread, shared=self.noise.shared)
        paper = self.paper and replace(self.paper, blur_px=self.paper.blur_px * share)
        return replace(self, facts=facts, responses=responses, noise=noise, paper=paper)

    def to(self, device: torch.device | str) -> Twin:
        moved = {"responses": self.responses.to(device), "tables": self.tables.to(device)}
        return replace(self, shading=self.shading.to(device), **moved)  # type: ignore[arg-type]

    def amounts(self, setting: Values) -> Tensor:
        """Lights × 3: how much of each light each channel gets."""
        return torch.from_numpy(self.header.lighting.amounts(setting)).to(self.responses)

    def extrapolation(self, setting: Values) -> str | None:
        """Why the capture does not cover this setting, if it does not."""
        return self.header.lighting.extrapolation(setting)

    def render(
        self, setting: Values, patch: Tensor | None = None, corners: Sequence[Quad] = (), seed: int | None = None
    ) -> Tensor:
        """3 × height × width, from 0 to 1. `patch` is a print in sRGB, placed at each of `corners`."""
        return self.render_amounts(self.amounts(setting), patch, corners, seed)

    def render_amounts(
        self, amounts: Tensor, patch: Tensor | None = None, corners: Sequence[Quad] = (), seed: int | None = None
    ) -> Tensor:
        """Differentiable in `amounts` as well as in `patch`."""
        codes = self.codes(amounts, patch, corners)
        if seed is not None:
            spread = self.noise.spread_at(np.ascontiguousarray(codes.detach().permute(1, 2, 0).cpu().numpy()))
            noise = self.noise.field(seed, self.facts.height, self.facts.width) * spread
            codes = codes + torch.from_numpy(noise).permute(2, 0, 1).to(codes)
        return (codes / 255).clamp(0, 1)

    def codes(
        self, amounts: Tensor, patch: Tensor | None = None, corners: Sequence[Quad] = (), window: Window | None = None
    ) -> Tensor:
        """Pixel values before noise and clipping."""
        rows, columns = window or (slice(0, self.facts.height), slice(0, self.facts.width))
        responses = self.responses[:, :, rows, columns]
        light = responses[0] * amounts[0, :, None, None]
        for response, amount in zip(responses[1:], amounts[1:], strict=True):
            light = light.addcmul_(response, amount[:, None, None])
        origin, frame = (columns.start, rows.start), (self.facts.width, self.facts.height)
        if patch is not None:
            printed = reflectances(patch, self.paper)
            for quad in corners:
                if layer := layer_of(printed, (np.array(quad) - origin).tolist(), (light.shape[2], light.shape[1])):
                    layer = self.paper.blurred(layer) if self.paper else layer
                    lit = replace(layer, colors=self.shading.lit(layer, amounts, origin, frame))
                    light[:, layer.rows, layer.columns] = lit.over(light[:, layer.rows, layer.columns].clone())
        planes = torch.stack([self._developed(channel, plane) for channel, plane in enumerate(light)])
        return saturated(planes, self.header.saturation)

    def _developed(self, channel: int, light: Tensor) -> Tensor:
        curve, table = self.header.curves[channel], self.tables[channel]
        place = ((light - curve.darkest) * (STEPS**2 / curve.span)).clamp(1, (STEPS - 1) ** 2).sqrt().flatten()
        below = place.detach().int()
        return table.index_select(0, below).addcmul(table.diff().index_select(0, below), place - below).view_as(light)


@lru_cache(maxsize=2)
def _load(path: Path, changed_at: int) -> Twin:
    header = read_header(path)
    return Twin.of(header, read_responses(path, header))
