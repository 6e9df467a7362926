"""What the `frames` table says about a user's own files, and the pixels of one frame."""

from array import array
from pathlib import Path
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from labd.core.errors import InvalidError
from labd.core.scoring import Source
from labd.imaging import containers, sources
from labd.imaging.exposure import clipped, luma
from labd.imaging.prints import as_png
from labd.imaging.reading import Rgb, UnreadableError, read_rgb, resized
from labd.imaging.threads import POOL
from labd.imaging.validation import validate_image


class _Sizes(TypedDict):
    width: int
    height: int
    source_width: int
    """Upright, before resizing."""
    source_height: int


class Picture(_Sizes):
    luma: float
    clipped: float


class Video(_Sizes):
    """Each array has one entry for each frame, in the order of showing."""

    position: NDArray[np.int64]
    time_s: NDArray[np.float64]
    luma: NDArray[np.float64]
    clipped: NDArray[np.float64]


def inspect(files: list[Path], width: int | None = None) -> list[Picture | Video | str]:
    """For each file, in order: its measurements after resizing to `width`, or why it is unreadable."""
    pictures = POOL.map(lambda file: _picture(file, width), files)
    # A video takes minutes, for which it must not hold a thread that scoring needs.
    return [picture or _video(file, width) for file, picture in zip(files, pictures, strict=True)]


def measure(frames: list[Source]) -> list[Picture | str]:
    """For each single frame, in order: its measurements, or why it cannot be had."""

    def one(source: Source) -> Picture | str:
        try:
            if source.recipe is None and source.position is None:
                validate_image(source.path)
            pixels = sources.read(source)
        except InvalidError as error:
            return str(error)
        return Picture(**_sizes(pixels, pixels), luma=luma(pixels), clipped=clipped(pixels))

    return list(POOL.map(one, frames))


def render(source: Source) -> bytes:
    """A PNG of exactly the pixels that a detector is given."""
    return as_png(sources.read(source))


def _picture(file: Path, width: int | None) -> Picture | str | None:
    """None for a video."""
    try:
        if containers.demuxer(file):
            return None
        validate_image(file)
        upright = read_rgb(file)
        pixels = resized(upright, width)
    except UnreadableError as error:
        return str(error)
    return Picture(**_sizes(upright, pixels), luma=luma(pixels), clipped=clipped(pixels))


def _video(file: Path, width: int | None) -> Video | str:
    from labd.imaging.video import Decoder, Upright

    positions, lumas, shares = array("q"), array("d"), array("d")
    try:
        decoder = Decoder(file)
        for frame in decoder.frames(whole=True):
            decoder.validate_frame(frame)
            if not positions:
                turn, stored = Upright(frame), (frame.width, frame.height)
            if (frame.width, frame.height) != stored:
                raise UnreadableError(f"the video changes its size at frame {len(positions) + 1}; split it there")
            upright = turn(frame)
            pixels = resized(upright, width)
            positions.append(frame.pts or 0)
            lumas.append(luma(pixels))
            shares.append(clipped(pixels))
    except UnreadableError as error:
        return str(error)
    position = np.array(positions, np.int64)
    time_s = (position - position[0]) * float(decoder.time_base.numerator) / decoder.time_base.denominator
    return Video(
        **_sizes(upright, pixels), position=position, time_s=time_s, luma=np.array(lumas), clipped=np.array(shares)
    )


def _sizes(upright: Rgb, pixels: Rgb) -> _Sizes:
    return _Sizes(
        width=pixels.shape[1], height=pixels.shape[0], source_width=upright.shape[1], source_height=upright.shape[0]
    )
