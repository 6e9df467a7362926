"""The figure: cut out of its picture, and dressed in a pattern."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from labd.core.errors import InvalidError
from labd.imaging.color_profiles import convert_to_srgb
from labd.imaging.prints import read_print
from labd.imaging.reading import Rgb, UnreadableError

Shares = NDArray[np.float32]
"""Height × width."""
LONGEST_PX = 2048
FAINTEST = 0.1
"""What is fainter in a mask is taken for JPEG's ringing."""
SMOOTHING = 0.005
"""The standard deviation of the blur that turns luminance into shading, as a share of the figure's height."""
MOST_CONTRAST = 0.25
"""Of shading from luminance, as RMS over the mean. More is dye and not shade: a pale top over black trousers."""


@dataclass(frozen=True)
class Cutout:
    """Cropped to the figure."""

    colors: Rgb
    cover: Shares
    clothing: Shares
    shade: Shares
    """A gain, whose mean over the clothing is 1."""

    def dressed(self, cloth: Rgb | None, shaded: bool) -> NDArray[np.uint8]:
        """RGBA. `cloth` has the figure's own size; with none, it keeps its own clothes."""
        colors = self.colors.astype(np.float32)
        if cloth is not None:
            worn = (cloth * self.shade[..., None]).clip(0, 255) if shaded else cloth
            colors += (worn - colors) * self.clothing[..., None]
        colors[self.cover == 0] = 0
        return np.dstack([colors, self.cover * 255]).round().astype(np.uint8)


def cut_out(files: dict[str, Path]) -> Cutout:
    """`files` are by the plan's fields: `file`, and any of `mask`, `clothing` and `shading`."""
    pictures = {role: _read(role, file) for role, file in files.items()}
    height, width, channels = pictures["file"].shape
    for role, picture in pictures.items():
        if picture.shape[:2] != (height, width):
            own = f"{picture.shape[1]} × {picture.shape[0]}"
            raise InvalidError(f"figure.{role}: it is {own}, and the figure {width} × {height}; give them one size")
    if "mask" not in pictures and (channels == 3 or pictures["file"][..., 3].mean() > 0.99 * 255):
        raise InvalidError('figure: its file has no transparent surround; give a "mask" that is white on the figure')
    cover = _mask("mask", pictures["mask"]) if "mask" in pictures else _mask("file", pictures["file"][..., 3:])
    left, top, across, down = cv2.boundingRect((cover > 0).astype(np.uint8))
    scale = min(LONGEST_PX / max(across, down), 1)
    size = max(round(across * scale), 1), max(round(down * scale), 1)

    def cropped(whole: NDArray[np.generic]) -> Shares:
        part = whole[top : top + down, left : left + across].astype(np.float32)
        return np.asarray(cv2.resize(part, size, interpolation=cv2.INTER_AREA), np.float32)

    colors, cover = cropped(pictures["file"][..., :3]), cropped(cover)
    clothing = cropped(_mask("clothing", pictures["clothing"])) if "clothing" in pictures else np.ones_like(cover)
    if not (worn := clothing * cover).any():
        raise InvalidError("figure.clothing: none of its white lies on the figure")
    if "shading" in pictures:
        shade = _relative(_luminance(cropped(pictures["shading"][..., :3])), worn)
    else:
        shade = _own_shade(_luminance(colors), worn)
    return Cutout(colors.round().astype(np.uint8), cover, clothing, shade)


def _read(role: str, file: Path) -> NDArray[np.uint8]:
    try:
        pixels = read_print(file)
        if role != "file":
            return pixels  # A mask or a shading map holds weights, not colours.
        return np.dstack([convert_to_srgb(pixels[..., :3], file), pixels[..., 3:]])
    except UnreadableError as error:
        raise InvalidError(f"figure.{role}: {error}") from None


def _mask(role: str, picture: NDArray[np.uint8]) -> Shares:
    """Any colour on black, however dim, as labelling tools save them; or any shape on transparency."""
    drawn_in_alpha = picture.shape[2] == 4 and picture[..., 3].mean() <= 0.99 * 255
    levels = picture[..., 3] if drawn_in_alpha else picture[..., :3].max(axis=2)
    if not levels.any():
        raise InvalidError(f"figure.{role}: it is empty; a mask is white on the figure and black around it")
    shares: Shares = levels.astype(np.float32) / np.float32(levels.max())
    shares[shares < FAINTEST] = 0
    if np.concatenate([shares[0], shares[-1], shares[:, 0], shares[:, -1]]).mean() > 0.9 > shares.mean():
        raise InvalidError(f"figure.{role}: it marks the surround and not the figure; invert it")
    # An edge may be soft, but shades within would make a ghost of the figure.
    within = shares[cv2.erode((shares > 0).astype(np.uint8), np.ones((5, 5), np.uint8)) > 0]
    if not drawn_in_alpha and role != "file" and (within < 0.9).sum() > within.size / 3:
        raise InvalidError(f"figure.{role}: it has many shades, as a photo does; a mask is white on the figure")
    return shares


def _luminance(colors: Shares) -> Shares:
    return np.asarray(cv2.cvtColor(colors, cv2.COLOR_RGB2GRAY), np.float32)


def _relative(levels: Shares, worn: Shares) -> Shares:
    mean = np.average(levels, weights=worn)
    return levels / mean if mean else np.ones_like(levels)


def _own_shade(luminance: Shares, worn: Shares) -> Shares:
    # Weighted, so that neither the skin nor what lay around the figure bleeds in.
    total, weight = (cv2.GaussianBlur(each, (0, 0), SMOOTHING * len(worn)) for each in (luminance * worn, worn))
    change = _relative(np.asarray(total / np.maximum(weight, 1e-6), np.float32), worn) - 1
    contrast = float(np.average(change**2, weights=worn)) ** 0.5
    return np.asarray(1 + change * MOST_CONTRAST / max(contrast, MOST_CONTRAST), np.float32)
