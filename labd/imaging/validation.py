"""Rejects a user's image whose decoded pixels would not be its content.

These checks run when a file is first used, never when a stored frame is decoded, so stored frames keep their pixels.
"""

from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile

from labd.imaging.color_profiles import check_standard_dynamic_range, read_cicp
from labd.imaging.reading import UnreadableError, check_size, opened, read_header, read_rgb

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SENSOR_BIT_DEPTHS = (10, 12, 14)


def validate_image(file: Path, check_sample_range: bool = True) -> None:
    """Raise `UnreadableError` unless `file` is one developed image with a standard dynamic range."""
    with opened(file) as stream:
        if stream.read(4) in _TIFF_SIGNATURES:
            _validate_tiff(stream)
        header = read_header(stream)
        check_size(*header.size)
        if header.format != "TIFF" and getattr(header, "is_animated", False):
            raise UnreadableError(
                f"the {header.format} file is an animation; convert it to a video, or save each frame as a file"
            )
        if cicp := read_cicp(stream, header.format):
            check_standard_dynamic_range(cicp.transfer)
        if check_sample_range and _may_have_unscaled_samples(header):
            _check_sample_range(file)


def _validate_tiff(stream: BinaryIO) -> None:
    import tifffile  # Only TIFF files need it, and it is slow to import.

    stream.seek(8)
    is_canon_raw = stream.read(3) == b"CR\x02"
    stream.seek(0)
    try:
        with tifffile.TiffFile(stream) as tiff:
            first_page = tiff.pages.first
            page_count = sum(not (page.aspage().is_reduced or page.aspage().is_mask) for page in tiff.pages)
    except Exception as error:  # The parser has no common exception for malformed input.
        raise UnreadableError("the TIFF file is truncated or damaged; copy it again from its source") from error
    photometric = tifffile.PHOTOMETRIC
    has_sensor_data = first_page.photometric in (photometric.CFA, photometric.LINEAR_RAW)
    if is_canon_raw or has_sensor_data or first_page.is_dng or first_page.is_reduced:
        raise UnreadableError(
            "it is a camera raw file (such as DNG), or a TIFF whose first image is only a thumbnail; "
            "export the full image as PNG, JPEG or TIFF"
        )
    if page_count > 1:
        raise UnreadableError(f"the TIFF file has {page_count} pages; save each page as a separate file")
    if first_page.sampleformat != tifffile.SAMPLEFORMAT.UINT:
        raise UnreadableError("its samples are floating-point or signed; save it with 8 or 16 unsigned bits")
    if first_page.bitspersample in _SENSOR_BIT_DEPTHS:
        raise UnreadableError(f"its samples are packed in {first_page.bitspersample} bits; save it with 8 or 16 bits")
    if first_page.photometric in (photometric.CIELAB, photometric.ICCLAB, photometric.ITULAB):
        raise UnreadableError("the TIFF file is in the CIELAB colour space; convert it to RGB")


def _may_have_unscaled_samples(header: ImageFile) -> bool:
    """Return whether the samples may have 16 bits, with no colour profile that defines their range."""
    if header.info.get("icc_profile") or "srgb" in header.info:
        return False
    if isinstance(header, TiffImageFile):
        return 16 in header.tag_v2.get(BITSPERSAMPLE, ())
    return header.format == "JPEG2000" or any(";16" in str(tile.args) for tile in header.tile)


def _check_sample_range(file: Path) -> None:
    """Reject 16-bit samples that may be a sensor's 10, 12 or 14 bits, which no field of the file distinguishes."""
    # The maximum comes from the 8-bit pixels, since OpenCV misplaces the 16-bit samples of a planar TIFF.
    maximum = read_rgb(file).max()
    bit_depth = next((bits for bits in _SENSOR_BIT_DEPTHS if maximum <= 2 ** (bits - 8)), None)
    if bit_depth is None:
        return
    samples = cv2.imdecode(np.fromfile(file, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    # Samples that were scaled up to 16 bits have zero low bits, or repeat their high byte.
    if samples is not None and samples.dtype == np.uint16 and (samples % 4).any() and (samples % 257).any():
        raise UnreadableError(
            f"its 16-bit samples reach only {maximum / 255:.0%} of their range, so it is either {bit_depth}-bit data "
            f"or a very dark image; multiply {bit_depth}-bit samples by {2 ** (16 - bit_depth)}, "
            "or save a dark image with 8 bits"
        )
