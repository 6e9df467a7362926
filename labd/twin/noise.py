"""What a camera adds to a picture: sensor noise, and then JPEG."""

import io
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import NormalDist
from typing import Annotated, Literal, cast

import cv2
import numpy as np
import simplejpeg
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile, get_sampling
from pydantic import Field

from labd.imaging.exposure import luma_of
from labd.imaging.reading import Rgb, opened
from labd.twin.numbers import Floats, Stored

BANDS = np.array([0, 8, 20, 45, 90, 140, 200, 255], float)
TILE = 32
_Table = Annotated[list[Annotated[int, Field(ge=1, le=255)]], Field(min_length=64, max_length=64)]


class Jpeg(Stored):
    tables: list[_Table] = Field(min_length=1, max_length=4)
    subsampling: Literal[0, 1, 2]

    @classmethod
    def of(cls, file: Path) -> Jpeg | None:
        with opened(file) as stream:
            if stream.read(2) != b"\xff\xd8":
                return None
            stream.seek(0)
            header = JpegImageFile(stream)
            tables = [np.clip(table, 1, 255).tolist() for table in header.quantization.values()]
            return cls(tables=tables, subsampling=max(get_sampling(header), 0))

    def through(self, pixels: Rgb) -> Rgb:
        stream = io.BytesIO()
        Image.fromarray(pixels).save(stream, "JPEG", qtables=self.tables, subsampling=self.subsampling)
        return cast(Rgb, simplejpeg.decode_jpeg(stream.getbuffer()))


class Noise(Stored):
    spread: list[Annotated[float, Field(ge=0, le=100)]] = Field(min_length=len(BANDS), max_length=len(BANDS))
    """The standard deviation before JPEG, in 8-bit steps, at each of `BANDS`."""
    shared: float = Field(0, ge=0, le=1)
    """How much of its variance the three channels have in common."""
    grain: float = Field(0, ge=0, le=1)
    """How much of a pixel's noise spreads to each neighbour."""
    jpeg: Jpeg | None = None

    def spread_at(self, codes: Floats) -> Floats:
        table = np.interp(np.arange(256), BANDS, self.spread).astype(np.float32)
        return cast(Floats, cv2.LUT(codes.clip(0, 255).astype(np.uint8), table))

    def field(self, seed: int, height: int, width: int) -> Floats:
        """Height × width × 3, with a variance of 1."""
        # From the generator's raw words, which NumPy promises never to change.
        words = np.asarray(np.random.PCG64(seed).random_raw(-(-height * width * 3 // 8)), "<u8")
        field = cv2.LUT(words.view(np.uint8)[: height * width * 3].reshape(height, width, 3), _normal())
        if self.shared:
            own = np.sqrt(1 - self.shared)
            field = cv2.transform(field, own * np.eye(3) + (np.sqrt(1 + 2 * self.shared) - own) / 3)
        if self.grain:
            taps = np.array([self.grain, 1, self.grain]) / np.sqrt(1 + 2 * self.grain**2)
            field = cv2.sepFilter2D(field, -1, taps, taps)
        return cast(Floats, field)

    def frame(self, codes: Floats, seed: int, spread: Floats | None = None) -> Rgb:
        """As the camera would have stored it. `codes` is height × width × 3, not yet clipped."""
        noise = self.field(seed, *codes.shape[:2])
        noise *= self.spread_at(codes) if spread is None else spread
        pixels = cast(Rgb, cv2.add(codes, noise, dtype=cv2.CV_8U))
        return self.jpeg.through(pixels) if self.jpeg else pixels


@cache
def _normal() -> Floats:
    quantiles = np.array([NormalDist().inv_cdf((index + 0.5) / 256) for index in range(256)])
    return np.asarray(quantiles / quantiles.std(), np.float32)


def tiles(pixels: np.ndarray) -> np.ndarray:
    """A column of pieces from all over a picture, cut along JPEG's blocks."""
    if min(pixels.shape[:2]) < TILE:
        return np.pad(pixels, [(0, TILE), (0, TILE), (0, 0)], "symmetric")[:TILE, :TILE]
    rows, columns = (np.unique(np.linspace(0, (size - TILE) // 16, 5).astype(int)) * 16 for size in pixels.shape[:2])
    return np.concatenate([pixels[row : row + TILE, column : column + TILE] for row in rows for column in columns])


def from_pairs(clean: Floats, first: Rgb, second: Rgb, jpeg: Jpeg | None) -> Noise:
    """The noise with which two renderings of `clean` differ as two frames do, after the same JPEG."""
    wanted, wanted_color, wanted_grain = _differences(clean, first, second)
    noise = Noise(spread=(wanted * 1.5).clip(0, 100).tolist(), jpeg=jpeg)
    for _ in range(10):
        spread, color, grain = _differences(clean, noise.frame(clean, 1), noise.frame(clean, 2))
        # JPEG's rounding makes what is left of noise rise faster than the noise, so steps are short.
        noise = Noise(
            spread=(noise.spread * ((wanted + 0.02) / (spread + 0.02)).clip(0.25, 4) ** 0.6).clip(0, 100).tolist(),
            shared=np.clip(noise.shared + 0.4 * np.log(color / wanted_color) * (1.1 - noise.shared), 0, 1),
            grain=np.clip(noise.grain + 0.5 * (wanted_grain - grain), 0, 0.7),
            jpeg=jpeg,
        )
    return noise


def from_singles(photos: Rgb, jpeg: Jpeg | None) -> Noise:
    """From the finest diagonal detail (Donoho's estimate), which counts some texture as noise."""
    a, b, c, d = (photos[row::2, column::2].astype(np.float32) for row in (0, 1) for column in (0, 1))

    def robust(details: Floats) -> float:
        return float(np.sort(np.abs(details))[: len(details) * 3 // 4].mean() / 0.513)

    spread = _by_band((a + b + c + d) / 4, (a - b - c + d) / 2, robust).clip(0, 100).tolist()
    return Noise(spread=spread, shared=float(not np.ptp(photos, axis=2).any()), jpeg=jpeg)


def _differences(clean: Floats, first: Rgb, second: Rgb) -> tuple[Floats, float, float]:
    """Their spread by pixel value, that of colour over that of luma, and the correlation of neighbours."""
    apart = (first.astype(np.float32) - second) / np.float32(np.sqrt(2))
    # Flicker moves a whole piece, and is no noise.
    pieces = apart.reshape(-1, TILE * TILE, 3)
    apart = (pieces - pieces.mean(1, keepdims=True)).reshape(apart.shape)
    luma = luma_of(apart.transpose(2, 0, 1))
    power = float((luma**2).mean()) + 1e-6
    color = (float(((apart - luma[..., None]) ** 2).mean()) + 1e-6) / power
    spread = _by_band(clean, apart, lambda own: float(np.sqrt((own**2).mean())))
    return spread, color, float((luma[:, 1:] * luma[:, :-1]).mean()) / power


def _by_band(codes: Floats, values: Floats, measure: Callable[[Floats], float]) -> Floats:
    band = np.searchsorted((BANDS[1:] + BANDS[:-1]) / 2, codes)
    band[(codes > 250) | (codes < 1)] = -1
    found = {index: measure(own) for index in range(len(BANDS)) if len(own := values[band == index]) >= 100}
    return np.interp(BANDS, BANDS[list(found)], list(found.values())) if found else np.zeros(len(BANDS))
