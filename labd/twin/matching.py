"""The patch paper's way to imitate a light: four colour changes to one baseline picture."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor

from labd.imaging.exposure import luma
from labd.imaging.jitter import jitter
from labd.imaging.reading import Rgb
from labd.imaging.tensors import to_tensor

SIDE = 256
NAMES = ("brightness_gain", "contrast_gain", "saturation_gain", "hue_shift")
LARGEST_GAIN = 256.0
SEARCHED, POLISHED = 400, 12_000
"""Pixels for the search from many starts, and for the last steps from the best of them."""


def small(pixels: Rgb) -> Tensor:
    return to_tensor(np.asarray(cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8)).contiguous()


def changed(baseline: Tensor, parameters: Tensor) -> Tensor:
    """One picture for each row of `parameters`, which are in the order of `NAMES`."""
    return jitter(baseline, *parameters.T[:, :, None, None, None])


def direct(baseline: Tensor, target: Tensor) -> Tensor:
    """The parameters with the least squared error. Hue and clipping give it several minima, so it has 36 starts."""
    gain = float(np.log((float(target.mean()) + 1e-3) / (float(baseline.mean()) + 1e-3)))
    starts = [
        (gain + brighter, contrast, saturation, hue)
        for brighter, contrast, saturation in ((0, 0, 0), (0, 0, 1.5), (1, -0.7, 0.7))
        for hue in np.arange(-3, 3, 0.5)
    ]
    found, costs = _descended(_errors(baseline, target, SEARCHED), torch.tensor(starts, dtype=torch.float32), 20)
    # Starts that met in one minimum count once.
    order = costs.argsort()
    kept = [int(order[0])]
    for index in order.tolist():
        if len(kept) < 3 and all(_apart(found[index], found[other]) > 0.3 for other in kept):
            kept.append(index)
    found, costs = _descended(_errors(baseline, target, POLISHED), found[kept], 8)
    return _parameters(found)[costs.argmin()]


def brightness_gain(baseline: Rgb) -> Callable[[float], float]:
    """From a mean luma to the gain that gives it; the largest gain, if clipping puts it out of reach."""
    planes = baseline.reshape(-1, 3).T
    shares = np.array([np.bincount(plane, minlength=256) for plane in planes]) / planes.shape[1]
    weights = np.array([luma(np.eye(3, dtype=np.uint8)[None, [index]]) for index in range(3)]) @ shares

    def gain(wanted: float) -> float:
        def excess(tried: float) -> float:
            return float(weights @ np.minimum(np.arange(256) * tried, 255)) - max(wanted, 0)

        return float(brentq(excess, 0, LARGEST_GAIN)) if excess(LARGEST_GAIN) > 0 else LARGEST_GAIN

    return gain


def _apart(first: Tensor, second: Tensor) -> float:
    gap = first - second
    return float(gap[:3].abs().sum() + ((gap[3] + 3) % 6 - 3).abs())


def _parameters(free: Tensor) -> Tensor:
    """From logarithms of the gains, and the hue in sixths of a turn."""
    return torch.cat([free[:, :3].exp().clamp(max=LARGEST_GAIN), ((free[:, 3:] + 3) % 6 - 3) * 60], 1)


def _errors(baseline: Tensor, target: Tensor, count: int) -> Callable[[Tensor], Tensor]:
    # An even spread through the pixels in order of brightness stands for the picture better than a random one.
    order = (baseline.sum(0) + target.sum(0)).flatten().argsort(stable=True)
    places = order[((torch.arange(min(count, len(order))) + 0.5) * len(order) / min(count, len(order))).long()]
    start, wanted = (each.flatten(1)[:, None, places] for each in (baseline, target))
    return lambda free: (changed(start, _parameters(free)) - wanted).flatten(1)


def _descended(errors_of: Callable[[Tensor], Tensor], at: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Levenberg-Marquardt from every row at once."""
    errors, damping, unit = errors_of(at), torch.full((len(at), 1, 1), 1e-2), torch.eye(4)
    for _ in range(steps):
        nudged = errors_of((at[:, None] + 2e-3 * unit).flatten(0, 1)).view(len(at), 4, -1)
        slopes = (nudged - errors[:, None]) / 2e-3
        normal = slopes @ slopes.mT
        scale = normal.diagonal(dim1=1, dim2=2).mean(1)[:, None, None] + 1e-6
        step = torch.linalg.solve(normal + damping * scale * unit, slopes @ errors[..., None])[..., 0]
        tried = at - step.clamp(-1, 1)
        reached = errors_of(tried)
        better = (reached.square().sum(1) < errors.square().sum(1))[:, None]
        at, errors = torch.where(better, tried, at), torch.where(better, reached, errors)
        damping = (damping * torch.where(better, 0.2, 8)[..., None]).clamp(min=1e-6)
    return at, errors.square().mean(1)
