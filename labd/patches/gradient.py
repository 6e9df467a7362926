"""One step's gradient: the expectation over transformations, taken over a few sheets."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from labd.core.errors import InvalidError
from labd.detectors.gradients import Differentiable
from labd.imaging.jitter import jitter
from labd.imaging.tensors import use_threads
from labd.imaging.threads import CORES
from labd.patches import losses
from labd.patches.places import Points
from labd.patches.sheets import Sheets, Tile
from labd.patches.task import Brief
from labd.patches.views import PADDING, Photos, TwinFrames

SMOOTHNESS, PRINTABILITY = 0.02, 0.1
"""Against a view's gradient, which is scaled to a root mean square of 1."""
LEAST_PRIORITY, FORGETTING = 0.05, 0.2
"""A target is drawn as often as it has lately been detected, so no time goes on those that are already hidden."""
_NOISE_SPARE_PX = 64
_SHEETS = ThreadPoolExecutor(CORES, "sheet")


@dataclass(frozen=True)
class Estimate:
    """Sums over views."""

    gradient: Tensor
    views: int
    loss: float
    confidence: float
    urgencies: list[tuple[int, float]]
    """For each object that was aimed at: which target it is, and how much it still has to teach."""


class Gradient:
    def __init__(self, brief: Brief, network: Differentiable, device: str) -> None:
        self._brief, self._network, self._device = brief, network, device
        self._sheets = Sheets(brief, network.sizes)
        lit = brief.examples[0].setting is not None
        self._stage = TwinFrames(brief, self._sheets, device) if lit else Photos(brief, self._sheets)
        # Drawing fresh noise for each sheet would take a tenth of the time.
        shape = (*(side + _NOISE_SPARE_PX for side in self._sheets.size), 3)
        self._noise = torch.from_numpy(np.random.default_rng(brief.seed).standard_normal(shape, np.float32)).to(device)

    def first_urgencies(self) -> Points:
        return np.ones(len(self._sheets.targets))

    def at(self, patch: Tensor, step: int, urgencies: Points) -> tuple[Tensor, float, float]:
        """The gradient, the loss and the objects' mean confidence. It brings `urgencies` up to date."""
        brief = self._brief
        rngs = [np.random.default_rng([brief.seed, step, sheet]) for sheet in range(brief.batch)]
        # A sheet to a core is faster than every core on one sheet; a GPU takes them all at once.
        passes = [rngs] if self._device == "cuda" else [[rng] for rng in rngs]
        found = list(_SHEETS.map(lambda own: self._estimate(patch, urgencies + LEAST_PRIORITY, own), passes))
        met = [pair for each in found for pair in each.urgencies]
        for target, urgency in met:
            urgencies[target] += FORGETTING * (urgency - urgencies[target])
        views, objects = max(sum(each.views for each in found), 1), max(len(met), 1)
        leaf = patch.detach().requires_grad_()
        terms = SMOOTHNESS * brief.smoothness * losses.roughness(leaf)
        terms = terms + PRINTABILITY * brief.printability * losses.unprintable(leaf)
        gradient = sum((each.gradient / views for each in found), torch.autograd.grad(terms * leaf.numel(), leaf)[0])
        if not gradient.isfinite().all():
            raise InvalidError(f"{brief.detector.model} gave a gradient that is not a number; check its weights")
        return gradient, sum(each.loss for each in found) / views, sum(each.confidence for each in found) / objects

    def _estimate(self, patch: Tensor, priorities: Points, rngs: Sequence[Generator]) -> Estimate:
        use_threads(max(CORES // self._brief.batch, 1))
        sheets = patch.new_full((len(rngs), *self._sheets.size, 3), PADDING / 255).permute(0, 3, 1, 2)
        drawn = [
            (number, *each)
            for number, rng in enumerate(rngs)
            for each in self._draw(sheets[number], self._sheets.lay(priorities, rng), patch, rng)
        ]
        if not drawn:
            return Estimate(torch.zeros_like(patch), 0, 0, 0, [])
        anchors, scores = self._network.forward(sheets.requires_grad_())
        judge = (
            partial(losses.hiding, decoys=self._brief.decoys) if self._brief.method == "local" else losses.misleading
        )
        verdicts = [
            judge(
                anchors[number],
                scores[number],
                patch.new_tensor(tile.boxes),
                torch.tensor(tile.labels).to(patch.device),
            )
            for number, tile, _, _ in drawn
        ]
        loss, urgency, confidence = map(torch.cat, zip(*verdicts, strict=True))
        (of_sheets,) = torch.autograd.grad(loss.sum(), sheets)
        numbers, tiles, copies, images = zip(*drawn, strict=True)
        windows = [of_sheets[number, :, tile.rows, tile.columns] for number, tile in zip(numbers, tiles, strict=True)]
        each = torch.stack(torch.autograd.grad(images, copies, windows))
        # Views differ a hundredfold in the size of their gradients, and the largest would drown the rest.
        weights = torch.stack([verdict.urgency.sum() for verdict in verdicts])
        weights = weights / (each.square().mean((1, 2, 3)).sqrt() + 1e-20)
        views = len(loss) if self._brief.method == "local" else len(drawn)
        gradient, targets = torch.tensordot(weights, each, 1), [target for tile in tiles for target in tile.targets]
        return Estimate(
            gradient,
            views,
            loss.sum().item(),
            confidence.sum().item(),
            list(zip(targets, urgency.tolist(), strict=True)),
        )

    def _draw(
        self, sheet: Tensor, tiles: list[Tile], patch: Tensor, rng: Generator
    ) -> list[tuple[Tile, Tensor, Tensor]]:
        """Fills the sheet. Returns each tile that can teach something, with its own copy of the patch and its image."""
        variation, drawn = self._brief.variation, []
        for tile in tiles:
            copy, kept = patch.detach().requires_grad_(), 1 - rng.uniform() * variation.fading_percent / 100
            image = self._stage.draw(tile, jitter(copy, contrast_gain=kept, saturation_gain=kept), rng)
            sheet[:, tile.rows, tile.columns] = image.detach()
            if tile.labels and image.requires_grad:
                drawn.append((tile, copy, image))
        (top, left), (height, width) = rng.integers(_NOISE_SPARE_PX, size=2), self._sheets.size
        noise = self._noise[top : top + height, left : left + width].permute(2, 0, 1)
        sheet.add_(noise, alpha=rng.uniform() * variation.noise_percent / 100)
        return drawn
