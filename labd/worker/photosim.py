"""What a photosim run needs before its frames: the figure's shape, its outfits, and the light on each background."""

from pathlib import Path

from labd.camouflage import patterns, regions
from labd.camouflage.cutouts import cut_out
from labd.core.errors import InvalidError
from labd.core.photosim import Outfit, Polygon
from labd.core.plans.photosim import FRACTAL, MEAN
from labd.core.scoring import Source
from labd.imaging import sources
from labd.imaging.prints import as_png
from labd.imaging.reading import Rgb
from labd.imaging.validation import validate_image
from labd.labels.text import about

Sample = tuple[Source, Polygon]


def examine(figure: dict[str, Path], samples: dict[str, Sample]) -> float:
    """The figure's width over its height, if it can be cut out and each named region has colours to give."""
    for role, file in figure.items():
        with about(f"figure.{role}"):
            validate_image(file, check_sample_range=role == "file")
    for name, sample in samples.items():
        with about(f"backgrounds: {name}"):
            colors = _colors(*sample)
        if not len(colors):
            raise InvalidError(f"backgrounds: {name}: the region for its colours holds no pixel of the resized picture")
    height, width = cut_out(figure).cover.shape
    return float(width / height)


def dress(
    figure: dict[str, Path], outfits: list[Outfit], cloth: Sample | Path | None, seed: int
) -> tuple[bytes | None, list[bytes]]:
    """As PNGs, the pattern that `outfits` share, and the figure in each."""
    cutout, pattern = cut_out(figure), _pattern(outfits[0], cloth, seed)
    if pattern is None:
        return None, [as_png(cutout.dressed(None, shaded=False))]
    worn = patterns.tiled(pattern, cutout.cover.shape, outfits[0].size, exact=not outfits[0].texture)
    return as_png(pattern), [as_png(cutout.dressed(worn, each.shading == "yes")) for each in outfits]


def gain(lit: Source, reference: Source, region: Polygon) -> list[float]:
    return regions.gain(_colors(lit, region), _colors(reference, region))


def _colors(source: Source, region: Polygon) -> patterns.Colors:
    return regions.colors_in(sources.unchanged(source), region)


def _pattern(outfit: Outfit, cloth: Sample | Path | None, seed: int) -> Rgb | None:
    if isinstance(cloth, Path):
        return sources.read(Source(cloth, srgb=True))
    if cloth and outfit.pattern == MEAN:
        return patterns.plain(_colors(*cloth).mean(axis=0))
    if cloth and outfit.pattern == FRACTAL:
        return patterns.transferred(patterns.pink_noise(seed), _colors(*cloth), seed)
    return patterns.plain(outfit.color) if outfit.color else None
