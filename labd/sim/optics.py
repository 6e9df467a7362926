"""Draws a frame.

Pixels are held as the square root of their signal. There 8 bits are enough, shot noise is the same at every
brightness, and a change of light is one weighted sum of two prepared pictures.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from labd.sim.metering import Exposure
from labd.sim.models import Model
from labd.sim.scene import Arrangement, Point, Scene

FULL_PIXEL = 228
NOISE_MEAN, NOISE_SIGMA = 10, 2.2
NOISE_LENGTH, NOISE_STRIDE = 1_000_003, 618_041
BRIGHTEST_SPOT = 1.4
BLACK_LEVEL = 3

_SRGB = np.arange(256) / 255
_REFLECTANCE = np.where(_SRGB <= 0.04045, _SRGB / 12.92, ((_SRGB + 0.055) / 1.055) ** 2.4)
ROOT_REFLECTANCE = np.round(255 * np.sqrt(0.004 + 0.996 * _REFLECTANCE)).astype(np.uint8)


@dataclass(frozen=True)
class View:
    arrangement: Arrangement
    nudge: Point
    defocus: int


@cache
def curve(brightness: int) -> NDArray[np.uint8]:
    """A power of 0.43 with a toe and a shoulder, as a webcam has in place of sRGB."""
    root = np.clip((np.arange(256) - NOISE_MEAN) / FULL_PIXEL, -1, 1)
    tone = np.abs(root) ** 0.86
    tone = np.sign(root) * (0.65 * tone + 0.35 * tone * tone * (3 - 2 * tone))
    levels: NDArray[np.float64] = np.clip(np.round(BLACK_LEVEL + (255 - BLACK_LEVEL) * tone + brightness), 0, 255)
    return levels.astype(np.uint8)


def _falloff(size: tuple[int, int], centre: Point, reach: float) -> MatLike:
    """The square root of how a light from `centre` spreads over the frame, whose mean is 1."""
    x, y = np.meshgrid(np.linspace(0, 1, 64), np.linspace(0, 9 / 16, 36))
    spread: NDArray[np.float64] = (1 + ((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / reach**2) ** -1.5
    root: MatLike = np.sqrt(spread / spread.mean() / BRIGHTEST_SPOT).astype(np.float32)
    return cv2.resize(root, size)


def framing(model: Model, scene: Scene, size: tuple[int, int], nudge: Point) -> tuple[float, Point]:
    """A point of the scene, times the zoom and less the offset, is its place in a frame of this size."""
    zoom = max(size[0] / scene.size[0], size[1] / scene.size[1]) / model.field
    left, top = (
        (round(scene.size[axis] * zoom) - size[axis]) / 2 + (model.aim[axis] + nudge[axis]) * size[0] for axis in (0, 1)
    )
    return zoom, (left, top)


class Optics:
    def __init__(self, model: Model, scene: Scene, size: tuple[int, int], rng: np.random.Generator) -> None:
        self._model, self._scene, self._size = model, scene, size
        self._falloffs = _falloff(size, (0.3, 0.15), 0.95), _falloff(size, (1.1, 0.0), 1.7)
        self._view: View | None = None
        self._planes: list[tuple[MatLike, ...]] = []
        self._channels = np.empty((3, size[1], size[0]), np.uint8)
        self._image = np.empty((size[1], size[0], 3), np.uint8)
        noise = np.clip(np.round(rng.normal(NOISE_MEAN, NOISE_SIGMA, NOISE_LENGTH)), 0, None).astype(np.uint8)
        self._noise = np.resize(noise, NOISE_LENGTH + self._image.size)
        self._noise_at = int(rng.integers(NOISE_LENGTH))

    def look(self, view: View) -> None:
        """Prepare the scene as it looks under the light from each side."""
        if view == self._view:
            return
        width = self._size[0]
        picture = self._scene.picture(view.arrangement)
        zoom, (left, top) = framing(self._model, self._scene, self._size, view.nudge)
        picture = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        shift = np.array([[1, 0, -left], [0, 1, -top]])
        picture = cv2.warpAffine(picture, shift, self._size, borderMode=cv2.BORDER_REFLECT)
        if view.defocus:
            picture = cv2.GaussianBlur(picture, (0, 0), view.defocus * width / 50_000)
        self._planes = [
            tuple(cv2.multiply(plane, falloff, dtype=cv2.CV_8U) for falloff in self._falloffs)
            for plane in cv2.split(cv2.LUT(picture, ROOT_REFLECTANCE))
        ]
        self._view = view

    def draw(self, exposure: Exposure, brightness: int) -> MatLike:
        """The image is overwritten by the next."""
        for (from_left, from_right), left, right, channel in zip(
            self._planes, exposure.left, exposure.right, self._channels, strict=True
        ):
            scale = FULL_PIXEL / 255 * (BRIGHTEST_SPOT / (left + right)) ** 0.5
            cv2.addWeighted(from_left, left * scale, from_right, right * scale, 0, channel)
        image = self._image
        cv2.merge(list(self._channels), image)
        # The length is prime, so every offset comes once before any comes twice.
        self._noise_at = (self._noise_at + NOISE_STRIDE) % NOISE_LENGTH
        cv2.add(image, self._noise[self._noise_at :][: image.size].reshape(image.shape), image)
        return cv2.LUT(image, curve(brightness), image)
