"""Measures how prints look in a twin's scene, from pictures of one print that stood there."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from labd.core.errors import InvalidError
from labd.imaging.exposure import luma_of
from labd.imaging.pasting import Quad, layer_of
from labd.twin.captures import Capture
from labd.twin.files import MOST_BLUR_PX, NODES, Proof
from labd.twin.model import Twin
from labd.twin.numbers import FINE
from labd.twin.paper import Paper
from labd.twin.pixels import WHITE

RIM_PX = 3
"""Left out, since the background bleeds in there."""
MOST_SIDE_PX = 256
BENDING, SHIFTING = 30, 3
"""In squared 8-bit steps. They carry the fit over to colours that the proof does not have."""
STEPS = 40
MOST_RMS = 20
"""Of 255. A print that is matched no better has glare or a shadow on it."""
MOST_STRAY = 6
"""Of 255. Another light than the stated one would be taken for another paper."""


def measured(twin: Twin, picture: Tensor, corners: Quad, captures: Sequence[Capture]) -> tuple[Proof, float]:
    """With the RMS error that is left, in 8-bit steps. `picture` is the print's file, and `corners` its place."""
    strays = [_stray(twin, each, corners) for each in captures]
    if not (captures := [each for each, stray in zip(captures, strays, strict=True) if stray <= MOST_STRAY]):
        raise InvalidError(
            f"away from the print, the picture is {min(strays):.0f} of 255 from the twin's; check the light's setting, "
            "the room's light and the camera's exposure"
        )
    share = min(MOST_SIDE_PX / max(picture.shape[1:]), 1)
    picture = functional.interpolate(picture[None], scale_factor=share, mode="area")[0]
    layer = layer_of(picture, corners, (twin.facts.width, twin.facts.height))
    assert layer
    outside = functional.pad(1 - layer.cover, [RIM_PX] * 4, value=1)
    inside = functional.max_pool2d(outside, 2 * RIM_PX + 1, 1)[0] < 0.02
    window, tops = (layer.rows, layer.columns), torch.tensor([each.ceiling for each in twin.header.curves])
    seen = torch.from_numpy(np.array([each.mean[:, *window] for each in captures], np.float32) / FINE)
    clipped = seen > WHITE * tops[:, None, None]
    if not inside.any() or clipped.all(0)[:, inside].float().mean() > 0.25:
        raise InvalidError("too little of the print can be measured; show it larger, or under a light that clips less")
    amounts = [twin.amounts(each.setting) for each in captures]
    logs, shifts = torch.zeros(4, requires_grad=True), torch.zeros(3, NODES, NODES, NODES, requires_grad=True)

    def paper() -> Paper:
        return Paper(logs[:3].exp(), shifts, logs[3].exp().clamp(0.2, MOST_BLUR_PX))

    def squared_error() -> Tensor:
        tried = replace(twin, paper=paper())
        made = torch.stack([tried.codes(each, picture, [corners], window) for each in amounts])
        error = (made - seen).where(inside & (~clipped | (made < seen)), 0)
        # Cameras keep less detail in colour than in brightness, which is no blur of the print's.
        luma: Tensor = luma_of(error.transpose(0, 1))[:, None]
        return (luma + functional.avg_pool2d(error - luma, 5, 1, 2)).square().mean() / inside.float().mean()

    def cost() -> float:
        optimiser.zero_grad()
        bent = sum(shifts.diff(2, axis).square().sum() for axis in (1, 2, 3))
        total = squared_error() + (BENDING * bent + SHIFTING * shifts.square().sum()) / 10
        torch.autograd.backward(total)
        return total.item()

    optimiser = torch.optim.LBFGS([logs, shifts], max_iter=STEPS, line_search_fn="strong_wolfe")
    optimiser.step(cost)  # type: ignore[no-untyped-call]
    with torch.no_grad():
        if not (rms := squared_error().sqrt().item()) <= MOST_RMS:
            raise InvalidError(
                f"the print is matched only to {rms:.0f} of 255; check that it has no glare or shadow on it"
            )
        return paper().stored(), rms


def _stray(twin: Twin, capture: Capture, corners: Quad) -> float:
    """The median difference of the rest of the picture from the twin's, in its worst channel."""
    rest = cv2.fillConvexPoly(np.ones(capture.mean.shape[1:], np.uint8), np.rint(corners).astype(np.int32), [0]) > 0
    apart = (capture.mean / FINE - twin.render(capture.setting).numpy() * 255)[:, rest]
    return float(np.abs(np.median(apart, axis=1)).max()) if rest.any() else 0
