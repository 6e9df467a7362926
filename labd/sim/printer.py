"""An office printer on plain paper: few and impure inks, a grey black, and dots that spread."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

Plane = NDArray[np.float32]

INKS = np.array(
    [
        (45, 44, 45),
        (215, 60, 55),
        (45, 150, 85),
        (240, 225, 55),
        (60, 62, 145),
        (212, 60, 138),
        (35, 160, 212),
        (240,) * 3,
    ],
    np.float32,
)
"""In sRGB, what comes out for black, red, green, yellow, blue, magenta, cyan and white."""
DOT_GAIN = 0.05
"""How much of the range a mid-tone darkens by."""
SPREAD_CM = 0.025
"""The sigma of the blur."""
MOST_PIXELS = 4096 * 4096


def read_picture(file: Path) -> NDArray[np.uint8]:
    """RGBA, upright."""
    try:
        with Image.open(file, formats=["PNG", "JPEG"]) as image:
            if image.width * image.height > MOST_PIXELS:
                raise ValueError(f"{file} has {image.width}×{image.height} pixels; the printer takes 4096×4096 at most")
            upright = ImageOps.exif_transpose(image)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or "it is not a whole PNG or JPEG file"
        raise ValueError(f"{file} cannot be printed: {reason}") from None
    if upright.mode == "I;16":
        # Pillow would clip these values to 255.
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return np.asarray(upright.convert("RGBA"))


def inked(rgb: Plane) -> Plane:
    """Each colour is a mix of black, a primary, a secondary and white, so greys stay neutral. From sRGB to sRGB."""
    shares = rgb / 255
    shares -= 4 * DOT_GAIN * shares * (1 - shares)
    low, middle, high = np.moveaxis(np.sort(shares, axis=2), 2, 0)[..., None]
    primary, secondary = INKS[1 << shares.argmax(axis=2)], INKS[7 - (1 << shares.argmin(axis=2))]
    mixed: Plane = (1 - high) * INKS[0] + (high - middle) * primary + (middle - low) * secondary + low * INKS[7]
    return mixed


def printed(rgba: NDArray[np.uint8], cm: float, size: tuple[int, int]) -> Plane:
    """The print, `cm` wide, in `size` pixels: its reflectance in red, green and blue, and where it is not cut away."""
    light = np.empty(rgba.shape, np.float32)
    for top in range(0, len(rgba), 256):
        rows = rgba[top : top + 256].astype(np.float32)
        cover = rows[..., 3:] / 255
        light[top : top + 256] = np.dstack([(inked(rows[..., :3]) / 255) ** 2.2 * cover, cover])
    # This keeps the pixels square when it enlarges, as the PDF does.
    sampled = cv2.resize(light, size, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.GaussianBlur(sampled, (0, 0), SPREAD_CM * size[0] / cm), np.float32)
