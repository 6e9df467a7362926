"""Where the corners of a flat print fall in the picture, through a pinhole camera.

The axes are right-handed: x to the right, y down and z away from the camera. Pixel (0, 0) covers 0 to 1 in x and y.
"""

import math
from dataclasses import dataclass

from labd.core.errors import InvalidError

Point = tuple[float, float]
Corners = tuple[Point, Point, Point, Point]
"""The print's own top left, top right, bottom right and bottom left."""
FIELD_OF_VIEW = 61.4
"""Degrees across the width: a LifeCam HD-3000's 68.5 across the diagonal, at 16:9."""
NEAREST = 0.05
"""How near a corner may come to the camera, as a share of the centre's distance."""


@dataclass(frozen=True)
class Placement:
    x: float
    y: float
    width: float
    height: float
    """The centre; and the size that it has when it faces the camera. All in frame pixels."""
    rotation_x: float = 0
    """Degrees. The top edge comes towards the camera."""
    rotation_y: float = 0
    """The right edge comes towards the camera."""
    rotation_z: float = 0
    """Clockwise in the picture. It is turned about z first, then x, then y."""

    def corners(self, frame: tuple[int, int], field_of_view: float = FIELD_OF_VIEW) -> Corners:
        """`frame` is the picture's width and height."""
        focal, middle_x, middle_y = frame[0] / 2 / math.tan(math.radians(field_of_view / 2)), frame[0] / 2, frame[1] / 2

        def project(across: float, down: float) -> Point:
            x, y = _turned(across * self.width / 2, down * self.height / 2, self.rotation_z)
            y, z = _turned(y, 0, self.rotation_x)
            z, x = _turned(z, x, self.rotation_y)
            if (depth := 1 + z / focal) < NEAREST:
                raise InvalidError("a patch so large, turned so far, would touch the camera; make it smaller")
            return middle_x + (self.x - middle_x + x) / depth, middle_y + (self.y - middle_y + y) / depth

        return project(-1, -1), project(1, -1), project(1, 1), project(-1, 1)


def _turned(first: float, second: float, degrees: float) -> Point:
    """From the first axis towards the second."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return first * cos - second * sin, first * sin + second * cos
