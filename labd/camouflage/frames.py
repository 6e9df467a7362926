"""Renders a photosim run's frame: the dressed figure, in its place in the background."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import torch

from labd.core.photosim import Place
from labd.core.scoring import Source
from labd.imaging import sources
from labd.imaging.pasting import Layer, layer_of
from labd.imaging.prints import read_print
from labd.imaging.reading import Rgb
from labd.imaging.tensors import to_pixels, to_tensor, use_threads


def render(source: Source) -> Rgb:
    """The recipe has the file `figure`, and the values `box`, `srgb` and, under another light, a `gain` per channel."""
    assert source.recipe
    use_threads(1)
    left, top, right, bottom = place_of(source)
    gain = tuple(source.recipe.values.get("gain", (1, 1, 1)))
    layer = _scaled(source.recipe.files["figure"], right - left, bottom - top, gain)
    pixels = sources.unchanged(get_background(source)).copy()
    pixels[top:bottom, left:right] = to_pixels(layer.over(to_tensor(pixels[top:bottom, left:right])))
    return pixels


def get_background(source: Source) -> Source:
    """Return the frame's background. A recipe without the value `srgb` ignores the file's colour profile."""
    assert source.recipe
    return replace(source, recipe=None, srgb=source.recipe.values.get("srgb", False))


def place_of(source: Source) -> Place:
    assert source.recipe
    return Place(*source.recipe.values["box"])


@lru_cache(maxsize=128)
def fill_of(figure: Path) -> float:
    """The share of its box that its body covers."""
    pixels = read_print(figure)
    return float(pixels[..., 3].mean() / 255) if pixels.shape[2] == 4 else 1.0


@lru_cache(maxsize=128)
def _scaled(file: Path, width: int, height: int, gain: tuple[float, ...]) -> Layer:
    """A whole row of places shares it."""
    figure = to_tensor(read_print(file))
    figure[:3] = (figure[:3] * torch.tensor(gain)[:, None, None]).clamp(max=1)
    layer = layer_of(figure, [(0, 0), (width, 0), (width, height), (0, height)], (width, height))
    assert layer
    return layer
