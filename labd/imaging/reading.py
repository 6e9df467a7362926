"""The one reader of image files, so that every measurement of a frame sees the same pixels."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.Image import Image
from PIL.ImageFile import ImageFile
from PIL.ImageOps import exif_transpose
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from labd.core.errors import InvalidError

Rgb = NDArray[np.uint8]
"""Height × width × 3."""

MAX_PIXELS = 120_000_000

# Not `Image.open`: ultralytics replaces it with a version that tries to install a package when a file is no image.
_FORMATS = (
    JpegImageFile,
    PngImageFile,
    WebPImageFile,
    TiffImageFile,
    BmpImageFile,
    GifImageFile,
    Jpeg2KImageFile,
    AvifImageFile,
)


class UnreadableError(InvalidError):
    """Its message names no file: a stored file is named by its hash, and the caller knows what the user calls it."""


@contextlib.contextmanager
def opened(file: Path) -> Iterator[BinaryIO]:
    try:
        with file.open("rb") as stream:
            yield stream
    except OSError as error:
        raise UnreadableError(f"the file cannot be read: {error.strerror}") from error


def read_rgb(file: Path) -> Rgb:
    """The upright picture in 8 bits, as OpenCV reads it: grey is repeated, low bits and alpha are dropped."""
    with opened(file) as stream:
        header = read_header(stream)
        check_size(*header.size)
        if header.mode in ("F", "I"):
            raise UnreadableError("its samples are floating-point, signed or 32-bit; save it with 8 or 16 bits")
        if header.format == "AVIF":  # OpenCV ignores its rotation, and Ultralytics also decodes it with Pillow.
            return np.array(decode_upright(header).convert("RGB"))
        stream.seek(0)
        encoded = np.frombuffer(stream.read(), np.uint8)
    with contextlib.suppress(cv2.error):
        if (pixels := cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)) is not None:
            return cast(Rgb, pixels)
    raise _build_damage_error(header)


def read_rgba(file: Path) -> NDArray[np.uint8]:
    """As `read_rgb`, with a fourth channel if any of it is transparent."""
    colors = read_rgb(file)
    with opened(file) as stream:
        if not (header := read_header(stream)).has_transparency_data:
            return colors
        rgba = np.array(decode_upright(header).convert("RGBA"))
    if rgba[..., 3].min() == 255:
        return colors
    # OpenCV has laid a TIFF on black, which would darken a soft edge twice.
    return rgba if header.format == "TIFF" else np.dstack([colors, rgba[..., 3]])


def decode_upright(header: ImageFile) -> Image:
    """Decode the image with Pillow, and apply its EXIF orientation."""
    try:
        header.load()
    except (OSError, RuntimeError, SyntaxError, ValueError, EOFError) as error:
        raise _build_damage_error(header) from error
    # Pillow would also turn it by an editor's XMP, which OpenCV does not read.
    header.info = {key: value for key, value in header.info.items() if "xmp" not in key}
    return exif_transpose(header)


def _build_damage_error(header: ImageFile) -> UnreadableError:
    return UnreadableError(f"the {header.format} file is truncated or damaged; copy it again from its source")


def read_header(stream: BinaryIO) -> ImageFile:
    """Identify the image by its content, and parse its header without decoding its pixels."""
    for parse in _FORMATS:
        stream.seek(0)
        # Pillow's parsers have no common error for bytes that they cannot use.
        with contextlib.suppress(Exception):
            return parse(stream)
    raise UnreadableError(
        "not a JPEG, PNG, WebP, AVIF, TIFF, BMP, GIF or JPEG 2000 image, nor an MP4, MOV, MKV, WebM or AVI video, "
        "or its header is damaged; convert it to one (HEIC and camera raw files are not read)"
    )


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableError(
            f"{width} × {height} is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
        )


def resized(pixels: Rgb, width: int | None) -> Rgb:
    """With the same aspect. Shrinking averages areas, so that fine patterns do not alias."""
    if width is None or width == pixels.shape[1]:
        return pixels
    height = max(round(pixels.shape[0] * width / pixels.shape[1]), 1)
    check_size(width, height)
    method = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_LINEAR
    return cast(Rgb, cv2.resize(pixels, (width, height), interpolation=method))
