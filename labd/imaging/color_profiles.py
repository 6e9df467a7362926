"""Reads the colour space that a file declares, and converts an image to sRGB where its colours are measured."""

import io
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageCms

from labd.imaging.reading import Rgb, UnreadableError, decode_upright, opened, read_header

# The numbers are the code points of ITU-T H.273 (CICP), which video, AVIF and PNG share.
_HDR_TRANSFERS = {8: "linear", 9: "logarithmic", 10: "logarithmic", 16: "PQ", 17: "SMPTE 428", 18: "HLG"}
_WIDE_GAMUT_PRIMARIES = {9: "BT.2020", 10: "XYZ", 11: "DCI-P3", 12: "Display P3"}
_CICP_PATTERNS = {
    "AVIF": (re.compile(rb"colrnclx\0(.)\0(.)", re.DOTALL), b"mdat"),
    "PNG": (re.compile(rb"\0\0\0\x04cICP(.)(.)", re.DOTALL), b"IDAT"),
}
"""For each format, the field that Pillow does not expose, and the marker of the pixel data that follows it."""
_MAX_HEADER_BYTES = 2**20
_MODE_BY_COLOR_SPACE = {"RGB": "RGB", "GRAY": "L", "CMYK": "CMYK"}
_SRGB_TOLERANCE = 1
"""The 8-bit difference by which vendors' sRGB profiles round differently."""


@dataclass(frozen=True)
class Cicp:
    primaries: int
    transfer: int


def read_cicp(stream: BinaryIO, image_format: str | None) -> Cicp | None:
    """Return the code points that an AVIF or PNG file declares, if any."""
    if image_format not in _CICP_PATTERNS:
        return None
    pattern, data_marker = _CICP_PATTERNS[image_format]
    stream.seek(0)
    match = pattern.search(stream.read(_MAX_HEADER_BYTES).partition(data_marker)[0])
    return Cicp(ord(match[1]), ord(match[2])) if match else None


def check_standard_dynamic_range(transfer: int) -> None:
    """Reject an HDR `transfer` code point. Every viewer tone-maps HDR differently, so no 8-bit result is right."""
    if transfer in _HDR_TRANSFERS:
        raise UnreadableError(
            f"it is HDR, with the {_HDR_TRANSFERS[transfer]} transfer function, which needs tone mapping; "
            "export it as SDR (BT.709 or sRGB), or turn HDR off in the camera"
        )


def check_standard_gamut(primaries: int) -> None:
    """Reject a wide-gamut `primaries` code point, for pixels that have no ICC profile to convert them with."""
    if primaries in _WIDE_GAMUT_PRIMARIES:
        raise UnreadableError(
            f"its colours are {_WIDE_GAMUT_PRIMARIES[primaries]}, with no ICC profile to convert them; "
            "export it as an sRGB image"
        )


def convert_to_srgb(pixels: Rgb, file: Path) -> Rgb:
    """Convert `pixels`, as `read_rgb` decoded them from `file`, by its ICC profile. With none they are sRGB."""
    with opened(file) as stream:
        header = read_header(stream)
        profile = header.info.get("icc_profile")
        if not profile:
            if cicp := read_cicp(stream, header.format):
                check_standard_gamut(cicp.primaries)
            return pixels
        transform = _build_transform(profile)
        if transform is None:
            return pixels
        if (transform.input_mode == "CMYK") != (header.mode == "CMYK") or (
            transform.input_mode == "L" and np.ptp(pixels, axis=2).any()
        ):
            raise UnreadableError(
                f"its ICC profile is for {transform.input_mode} pixels, and they are {header.mode}; export it as sRGB"
            )
        image = decode_upright(header) if header.mode == "CMYK" else Image.fromarray(pixels)
    return np.array(transform.apply(image.convert(transform.input_mode)))


@lru_cache(maxsize=4)
def _build_transform(profile_bytes: bytes) -> ImageCms.ImageCmsTransform | None:
    """Return the relative colorimetric transform to sRGB, or None if the profile is sRGB."""
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(profile_bytes))
        mode = _MODE_BY_COLOR_SPACE[profile.profile.xcolor_space.strip()]
        transform = ImageCms.buildTransform(
            profile,
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            ImageCms.Flags.NOCACHE,  # Threads share the transform.
        )
    except (OSError, KeyError, TypeError, ValueError, ImageCms.PyCMSError) as error:
        raise UnreadableError("its ICC profile is damaged or unsupported; export it as sRGB") from error
    if mode != "RGB":
        return transform
    lattice = (np.indices((16, 16, 16)).reshape(3, 1, -1).T * 17).astype(np.uint8)
    difference = np.asarray(transform.apply(Image.fromarray(lattice)), int) - lattice
    return transform if np.abs(difference).max() > _SRGB_TOLERANCE else None
