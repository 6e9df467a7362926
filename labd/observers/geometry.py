"""From a picture's pixels to centimetres on a flat screen, and to angles at an eye that faces its centre."""

import math

from labd.core.errors import InvalidError
from labd.core.placing import Point
from labd.core.studies import Screen

_PAPERS_SHARE = 1000 / 1280
"""Of the screen's width."""
_TALLEST_SHARE = 666 / 720


def pixel_size_cm(screen: Screen, picture_deg: float | None, width_px: int, height_px: int) -> float:
    """For the widest and the tallest picture."""
    if picture_deg is None:
        return min(screen.width_cm * _PAPERS_SHARE / width_px, screen.height_cm * _TALLEST_SHARE / height_px)
    size_cm = 2 * screen.distance_cm * math.tan(math.radians(picture_deg) / 2) / width_px
    if size_cm > (largest_cm := min(screen.width_cm / width_px, screen.height_cm / height_px)):
        most_deg = math.floor(10 * width_deg(width_px, largest_cm, screen.distance_cm)) / 10
        raise InvalidError(
            f"picture_deg: at {picture_deg:g}° the pictures do not fit this screen; "
            f"ask for at most {most_deg:g}, or sit closer"
        )
    return size_cm


def width_deg(width_px: int, cm_per_px: float, distance_cm: float) -> float:
    return angle_deg((-width_px / 2, 0), (width_px / 2, 0), distance_cm / cm_per_px)


def angle_deg(one: Point, other: Point, distance_px: float) -> float:
    """Between two places, each measured from the screen's centre. A pixel at the side subtends less than one there."""
    (ax, ay), (bx, by) = one, other
    cross = math.hypot(distance_px * (ay - by), distance_px * (bx - ax), ax * by - ay * bx)
    return math.degrees(math.atan2(cross, ax * bx + ay * by + distance_px**2))
