"""Renders a digital run's frame: a patch pasted on a picture, and changes to the whole."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from torch import Tensor

from labd.core.scoring import Recipe, Source
from labd.imaging import sources
from labd.imaging.jitter import jitter
from labd.imaging.pasting import pasted
from labd.imaging.prints import grey_like, noise_like, read_print
from labd.imaging.reading import Rgb
from labd.imaging.reduction import blurred, low_frequencies, with_fewer_colors
from labd.imaging.tensors import to_pixels, to_tensor, use_threads

_JITTER = ("brightness_gain", "contrast_gain", "saturation_gain", "hue_shift")


def render(source: Source) -> Rgb:
    """The recipe's values are `corners` (a set for each copy of the patch), `changes` and `paste_last`."""
    assert source.recipe
    use_threads(1)
    pixels, values = sources.unchanged(source), source.recipe.values
    if values.get("paste_last"):
        pixels = changed(pixels, values["changes"])
    for corners in values.get("corners", ()):
        pixels = pasted(pixels, print_of(source.recipe), corners)
    return pixels if values.get("paste_last") else changed(pixels, values.get("changes", {}))


def print_of(recipe: Recipe) -> Tensor:
    """The file `patch`; or, with the value `control`, `noise` from `noise_seed` or `grey`, in that file's shape."""
    return _print(recipe.files.get("patch"), recipe.values.get("control"), recipe.values.get("noise_seed", 0))


@lru_cache(maxsize=8)
def _print(file: Path | None, control: str | None, seed: int) -> Tensor:
    patch = read_print(file) if file else None
    if control or patch is None:
        patch = noise_like(patch, seed) if control == "noise" else grey_like(patch)
    return to_tensor(patch)


def changed(pixels: Rgb, changes: dict[str, Any]) -> Rgb:
    """In the order of a camera: the light, the lens, then the file."""
    if amounts := {name: changes[name] for name in _JITTER if name in changes}:
        pixels = to_pixels(jitter(to_tensor(pixels).contiguous(), **amounts))
    if changes.get("lowpass"):
        pixels = blurred(pixels, changes["lowpass"])
    if "lowpass_cycles" in changes:
        pixels = low_frequencies(pixels, changes["lowpass_cycles"])
    return with_fewer_colors(pixels, int(changes["colors"])) if "colors" in changes else pixels
