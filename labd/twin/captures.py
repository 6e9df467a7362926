"""The pictures of one setting, as a twin is fitted from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from labd.core.errors import InvalidError
from labd.core.factors import Values, describe
from labd.core.scoring import Source
from labd.core.twins import MOST_FRAMES
from labd.imaging import sources
from labd.imaging.reading import Rgb
from labd.twin import noise
from labd.twin.files import check_size
from labd.twin.numbers import FINE, Codes


@dataclass(frozen=True)
class Capture:
    setting: Values
    mean: Codes
    """3 × height × width."""
    pieces: list[Rgb]
    """Of its first two frames, for the noise."""
    jpeg: noise.Jpeg | None

    @classmethod
    def read(
        cls, setting: Values, frames: Sequence[Source], read_pixels: Callable[[Source], Rgb] = sources.read
    ) -> Capture:
        total, pieces = None, []
        for source in frames[:MOST_FRAMES]:
            pixels = read_pixels(source)
            check_size(1, pixels.shape[1], pixels.shape[0])
            if total is not None and total.shape != pixels.shape:
                raise InvalidError(f"the pictures of {describe(setting)} differ in size; use one camera at one size")
            total = pixels.astype(np.uint16) if total is None else total + pixels
            pieces.append(noise.tiles(pixels))
        assert total is not None
        mean = np.rint(total.transpose(2, 0, 1) * np.float32(FINE / len(pieces))).astype(np.uint16, order="C")
        return cls(setting, mean, pieces[:2], None if frames[0].width else noise.Jpeg.of(frames[0].path))
