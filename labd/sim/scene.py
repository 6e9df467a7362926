"""What the cameras look at: photos, as the reflectance of a flat backdrop."""

import math
import random
import threading
import time
import zlib
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
from cv2.typing import MatLike

from labd.sim.options import BenchError
from labd.sim.printer import Plane, printed, read_picture
from labd.sim.stand import FINE, WIDTH_CM, Pose, Sheet
from labd.sim.timeline import Steps, Vector

ASPECT = 16 / 9
Point = tuple[float, float]
"""From the top left corner, in widths of the scene."""

PRINTS = (
    ("astronaut.png", (0.07, 0.06), 0.29),
    ("chelsea.png", (0.64, 0.07), 0.30),
    ("coffee.png", (0.39, 0.29), 0.33),
)


@dataclass(frozen=True)
class Arrangement:
    """Where the last object has been pushed to, how often, and the card or print that stands in the scene."""

    shift: Point = (0, 0)
    moves: int = 0
    placed: str | None = None
    sheet: Sheet | None = None


def wander(point: Point, distance: float, rng: random.Random) -> Point:
    """A step of this length that heads roughly back to the origin, so that many of them stay near it."""
    home = math.atan2(-point[1], -point[0])
    angle = home + rng.uniform(-1, 1) * (math.pi if point == (0, 0) else math.pi / 2)
    return point[0] + distance * math.cos(angle), point[1] + distance * math.sin(angle)


def _load(path: object) -> MatLike:
    image = cv2.imread(str(path)) if Path(str(path)).is_file() else None
    if image is None:
        raise BenchError(f"{path} cannot be read as a photo; give --photo a JPEG or PNG file")
    return image


def _scaled(image: MatLike, width: int, height: int) -> MatLike:
    how = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=how)


def _desk(width: int, height: int) -> MatLike:
    grain = _scaled(_load(files("skimage") / "data" / "gravel.png"), width, height)
    backdrop = np.full((height, width, 3), (178, 172, 165), np.uint8)
    backdrop[int(height * 0.68) :] = (92, 112, 132)
    return cv2.addWeighted(backdrop, 0.9, grain, 0.1, 0)


def _filled(photo: MatLike, width: int, height: int) -> MatLike:
    """The middle of the photo, cropped to the scene's shape."""
    rows, columns = photo.shape[:2]
    top, left = int(max(rows - columns / ASPECT, 0) / 2), int(max(columns - rows * ASPECT, 0) / 2)
    return _scaled(photo[top : rows - top, left : columns - left], width, height)


def _card(name: str, size: tuple[int, int]) -> Plane:
    squares = np.random.default_rng(zlib.crc32(name.encode())).choice(np.array([20, 235], np.uint8), (5, 5, 3))
    light = np.dstack([(squares[..., ::-1] / 255) ** 2.2, np.ones((5, 5))]).astype(np.float32)
    return np.asarray(cv2.resize(light, size, interpolation=cv2.INTER_NEAREST), np.float32)


class Scene:
    def __init__(self, photo: Path | None, width: int) -> None:
        self.width, height = width, round(width / ASPECT)
        self.size = width, height
        self.arrangement = Steps(Arrangement())
        self._lock = threading.Lock()
        self._objects: list[tuple[MatLike, Point]] = []
        if photo:
            self._backdrop = _filled(_load(photo), width, height)
            # Nothing is known of the objects in it, so the one that can be moved is a piece of the picture.
            top, left = height // 2, width // 2
            piece = self._backdrop[top : top + height // 3, left : left + width // 4]
            self._objects.append((piece, (left / width, top / width)))
        else:
            self._backdrop = _desk(width, height)
            for name, corner, share in PRINTS:
                image = _load(files("skimage") / "data" / name)
                columns = round(share * width)
                self._objects.append((_scaled(image, columns, columns * image.shape[0] // image.shape[1]), corner))

    def picture(self, arrangement: Arrangement) -> MatLike:
        """In sRGB, blue first."""
        *things, (moved, (x, y)) = self._objects
        things.append((moved, (x + arrangement.shift[0], y + arrangement.shift[1])))
        canvas = self._backdrop.copy()
        for image, (x, y) in things:
            spot = canvas[round(y * self.width) :, round(x * self.width) :][: image.shape[0], : image.shape[1]]
            spot[:] = image[: spot.shape[0], : spot.shape[1]]
        if arrangement.sheet:
            arrangement.sheet.draw(canvas)
        return canvas

    def move_object(self, distance: float, rng: random.Random) -> None:
        with self._lock:
            now = time.monotonic()
            old = self.arrangement.at(now)
            self.arrangement.set(now, replace(old, shift=wander(old.shift, distance, rng), moves=old.moves + 1))

    def place(self, name: str, file: Path | None, pose: Pose) -> Vector:
        """Stand a print of the file, or else a card, in place of any other. Gives its corners in the scene's pixels."""
        picture = read_picture(file) if file else None
        height_cm = pose.cm if picture is None else pose.cm * picture.shape[0] / picture.shape[1]
        per_cm = self.width / WIDTH_CM
        corners = pose.corners_cm(height_cm) * per_cm
        size = math.ceil(pose.cm * per_cm * FINE), math.ceil(height_cm * per_cm * FINE)
        light = _card(name, size) if picture is None else printed(picture, pose.cm, size)
        self.stand(name, Sheet.of(light, corners, self.size))
        return corners

    def stand(self, name: str | None, sheet: Sheet | None) -> None:
        with self._lock:
            now = time.monotonic()
            self.arrangement.set(now, replace(self.arrangement.at(now), placed=name, sheet=sheet))
