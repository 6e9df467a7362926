"""The patch paper's four colour changes, as torchvision defines them, but differentiable in their amounts too."""

import torch
from torch import Tensor

from labd.imaging.exposure import luma_of

Amount = float | Tensor
"""A tensor is broadcast against the images, as in B × 1 × 1 × 1."""


def jitter(
    images: Tensor,
    brightness_gain: Amount = 1,
    contrast_gain: Amount = 1,
    saturation_gain: Amount = 1,
    hue_shift: Amount = 0,
) -> Tensor:
    """In this order, each clipped to the range. The last three axes are channel, row and column; hue is in degrees."""
    if _changes(brightness_gain, 1):
        images = (images * brightness_gain).clamp(0, 1)
    if _changes(contrast_gain, 1):
        images = _away_from(_grey(images).mean((-2, -1), keepdim=True), images, contrast_gain)
    if _changes(saturation_gain, 1):
        images = _away_from(_grey(images), images, saturation_gain)
    return _turned(images, hue_shift) if _changes(hue_shift, 0) else images


def _changes(amount: Amount, neutral: float) -> bool:
    return isinstance(amount, Tensor) or amount != neutral


def _grey(images: Tensor) -> Tensor:
    return torch.as_tensor(luma_of(images.split(1, -3)))  # type: ignore[no-untyped-call]


def _away_from(anchor: Tensor, images: Tensor, gain: Amount) -> Tensor:
    return (anchor + (images - anchor) * gain).clamp(0, 1)


def _turned(images: Tensor, degrees: Amount) -> Tensor:
    """About the hue circle of HSV, in sixths of a turn."""
    red, green, blue = images.split(1, -3)  # type: ignore[no-untyped-call]
    value = torch.maximum(torch.maximum(red, green), blue)
    chroma = value - torch.minimum(torch.minimum(red, green), blue)
    from_green_or_blue = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, from_green_or_blue) / chroma.clamp(min=1e-6) + degrees / 60
    # A channel is full within a sixth of its own hue, and at its least from two sixths away.
    apart = [((sixths - own + 3).remainder(6) - 3).abs() for own in (0, 2, 4)]
    return torch.cat([value - chroma * (each - 1).clamp(0, 1) for each in apart], -3)
