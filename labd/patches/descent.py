"""Moves the patch down its gradient.

A gradient's coarse part is the same from one view to the next, and its fine part is mostly noise. So the step is
worked out separately at several resolutions, and summed.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

LEVELS = 5
FALLOFF = 0.4
"""Each level's step, against that of the next finer one."""
RATE = 0.06
SIGN_RATE = 0.015
SETTLING_STEPS = 500
"""Beyond these the rate also falls as the root of the steps, so that one rate suits short and long budgets."""
LAST_RATE = 0.03
"""A share of the first."""
MOMENTUM, MEMORY = 0.9, 0.99


@dataclass
class Descent:
    patch: Tensor
    """3 × side × side, from 0 to 1."""
    moments: list[Tensor]
    """For each level, the running mean of the gradient and of its square."""
    steps: int = 0

    @classmethod
    def from_grey(cls, side: int, device: str) -> Descent:
        moments = [torch.zeros(2, 3, side >> level, side >> level, device=device) for level in range(LEVELS)]
        return cls(torch.full((3, side, side), 0.5, device=device), moments)

    def step(self, gradient: Tensor, done: float, by_sign: bool) -> None:
        """Adam's step, or the sign of its momentum, projected back to 0 to 1. `done` is the share of the budget."""
        self.steps += 1
        change = torch.zeros_like(self.patch)
        for level, (mean, square) in enumerate(self.moments):
            own = _resized(gradient, mean.shape[-1])
            mean.lerp_(own, 1 - MOMENTUM)
            square.lerp_(own * own, 1 - MEMORY)
            spread = (square / (1 - MEMORY**self.steps)).sqrt() + 1e-12
            direction = mean.sign() if by_sign else mean / (1 - MOMENTUM**self.steps) / spread
            change += FALLOFF**level * _resized(direction, change.shape[-1])
        rate = (
            (SIGN_RATE if by_sign else RATE) * (1 - (1 - LAST_RATE) * done) / math.sqrt(1 + self.steps / SETTLING_STEPS)
        )
        self.patch = (self.patch - rate * change / math.hypot(*(FALLOFF**level for level in range(LEVELS)))).clamp(0, 1)


def _resized(planes: Tensor, side: int) -> Tensor:
    return functional.interpolate(planes[None], side, mode="bilinear", antialias=side < planes.shape[-1])[0]
