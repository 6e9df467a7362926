"""Stands a sheet in the scene: where its corners fall, and the pixels that it covers."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from cv2.typing import MatLike

from labd.sim.printer import Plane
from labd.sim.timeline import Vector

WIDTH_CM, HEIGHT_CM = 60, 33.75
DISTANCE_CM = 48
"""From the cameras to the backdrop, where the LifeCam's lens takes in 57 cm."""
SIZES_CM = (0.5, WIDTH_CM)
STEEPEST = 85
FINE = 2
"""A sheet is drawn this many times finer than the scene, and then averaged."""


@dataclass(frozen=True)
class Pose:
    """The width, the centre from the scene's top left corner, and the turns in degrees."""

    cm: float
    at_cm: tuple[float, float]
    rotation_x: float
    rotation_y: float
    rotation_z: float

    def __post_init__(self) -> None:
        if not SIZES_CM[0] <= self.cm <= SIZES_CM[1]:
            raise ValueError(f"a print cannot be {self.cm:g} cm wide; choose from {SIZES_CM[0]} to {SIZES_CM[1]}")
        if not (0 <= self.at_cm[0] <= WIDTH_CM and 0 <= self.at_cm[1] <= HEIGHT_CM):
            raise ValueError(
                f"{self.at_cm[0]:g}, {self.at_cm[1]:g} cm is outside the scene, which is {WIDTH_CM} by {HEIGHT_CM} cm"
            )
        if not (abs(self.rotation_x) <= STEEPEST and abs(self.rotation_y) <= STEEPEST and abs(self.rotation_z) <= 360):
            raise ValueError(f"a print turns at most {STEEPEST} degrees about x and y, and 360 about z")

    def corners_cm(self, height_cm: float) -> Vector:
        """Its own top left first, then clockwise, as seen against the backdrop."""
        if height_cm > WIDTH_CM:
            raise ValueError(f"this print would be {height_cm:g} cm high; it can be {WIDTH_CM} at most")
        points = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * (self.cm / 2, height_cm / 2, 0)
        for axis, degrees in ((2, self.rotation_z), (0, self.rotation_x), (1, self.rotation_y)):
            points = points @ cv2.Rodrigues(np.eye(3)[axis] * math.radians(degrees))[0].T
        middle = np.array([WIDTH_CM, HEIGHT_CM]) / 2
        depth = 1 + points[:, 2:] / DISTANCE_CM
        corners: Vector = middle + (points[:, :2] + self.at_cm - middle) / depth
        if cv2.contourArea(corners.astype(np.float32), oriented=True) <= 0:
            raise ValueError("turned so far, the print would show the cameras its back; turn it less")
        return corners


@dataclass(frozen=True, eq=False)
class Sheet:
    left: int
    top: int
    png: bytes
    """Packed, since the scene remembers what stood in it."""

    @classmethod
    def of(cls, light: Plane, corners: Vector, scene: tuple[int, int]) -> Sheet:
        """`light` is as the printer gives it, and `corners` are in the pixels of a scene of this size."""
        start = np.clip(np.floor(corners.min(axis=0)), 0, np.subtract(scene, 1)).astype(int)
        width, height = (np.clip(np.ceil(corners.max(axis=0)), start + 1, scene) - start).astype(int).tolist()
        own = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * light.shape[1::-1]
        # OpenCV counts from the middle of the first pixel, and we from its corner.
        source, target = (own - 0.5).astype(np.float32), ((corners - start) * FINE - 0.5).astype(np.float32)
        fine = cv2.warpPerspective(light, cv2.getPerspectiveTransform(source, target), (width * FINE, height * FINE))
        seen = np.asarray(cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA), np.float32)
        cover = seen[..., 3:]
        bgra = np.dstack([(seen[..., 2::-1] / np.maximum(cover, 1e-6)) ** (1 / 2.2), cover])
        png = cv2.imencode(".png", np.clip(np.round(bgra * 255), 0, 255).astype(np.uint8))[1]
        return cls(int(start[0]), int(start[1]), png.tobytes())

    def draw(self, canvas: MatLike) -> None:
        bgra = np.asarray(cv2.imdecode(np.frombuffer(self.png, np.uint8), cv2.IMREAD_UNCHANGED), np.float32)
        spot = canvas[self.top : self.top + bgra.shape[0], self.left : self.left + bgra.shape[1]]
        spot[:] = np.round(spot + (bgra[..., :3] - spot) * bgra[..., 3:] / 255)
