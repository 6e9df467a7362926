"""Trains for a slice of time, from one checkpoint to the next. Import it only inside `libraries.building()`."""

import io
import time
from pathlib import Path

import numpy as np
import torch

from labd.detectors.gradients import Differentiable
from labd.imaging.prints import as_png
from labd.imaging.tensors import to_pixels, use_threads
from labd.patches.descent import LEVELS, Descent
from labd.patches.gradient import Gradient
from labd.patches.places import Points
from labd.patches.task import Brief, Progress

CURVE_POINTS = 60


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


class Trainer:
    """It keeps the network and the decoded pictures. All that training has achieved is in the checkpoint."""

    def __init__(self, brief: Brief, device: str) -> None:
        self.brief, self._device = brief, device
        network = Differentiable(brief.detector, brief.folders, brief.labels, device)
        self._gradient = Gradient(brief, network, device)
        self._runtime = f"torch {torch.__version__} {device} {str(network.dtype).removeprefix('torch.')}"

    def train(self, checkpoint: Path | None, slice_s: float) -> Progress:
        """At least one step, unless the budget is spent."""
        use_threads(1)
        descent, spent_s, curve, urgencies = self._restored(checkpoint)
        began, before_s = time.monotonic(), spent_s
        while (done := self._done(descent.steps, spent_s)) < 1 and spent_s - before_s <= slice_s:
            gradient, loss, confidence = self._gradient.at(descent.patch, descent.steps, urgencies)
            descent.step(gradient, done, by_sign=self.brief.method == "global")
            point = curve[int(done * CURVE_POINTS)]
            point += 1, loss, confidence
            spent_s = before_s + time.monotonic() - began
        tensors = {"patch": descent.patch} | {f"level_{level}": each for level, each in enumerate(descent.moments)}
        arrays = {name: each.cpu().numpy() for name, each in tensors.items()}
        np.savez(saved := io.BytesIO(), allow_pickle=False, spent_s=spent_s, curve=curve, urgencies=urgencies, **arrays)
        counts, losses, confidences = curve[curve[:, 0] > 0].T
        points = {"step": counts.cumsum(), "loss": losses / counts, "confidence": confidences / counts}
        return Progress(
            saved.getvalue(),
            descent.steps,
            spent_s,
            min(done, 1),
            {name: each.round(4).tolist() for name, each in points.items()},
            self._runtime,
            as_png(to_pixels(descent.patch)) if done >= 1 else None,
        )

    def _done(self, steps: int, spent_s: float) -> float:
        return spent_s / self.brief.budget_s if self.brief.budget_s else steps / (self.brief.steps or 1)

    def _restored(self, checkpoint: Path | None) -> tuple[Descent, float, Points, Points]:
        """The curve has a row for each equal share of the budget: its steps, and their sums of loss and confidence."""
        if checkpoint is None:
            descent = Descent.from_grey(self.brief.resolution_px, self._device)
            return descent, 0, np.zeros((CURVE_POINTS, 3)), self._gradient.first_urgencies()
        with np.load(checkpoint) as saved:
            names = "patch", *(f"level_{level}" for level in range(LEVELS))
            patch, *moments = (torch.from_numpy(saved[name]).to(self._device) for name in names)
            descent = Descent(patch, moments, int(saved["curve"][:, 0].sum()))
            return descent, float(saved["spent_s"]), saved["curve"], saved["urgencies"]
