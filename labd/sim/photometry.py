"""Light in three bands: a vector holds the lux that it has of the bulb's red, green and blue primaries."""

import numpy as np

from labd.sim.timeline import Vector
from labd_drivers.colors import Chromaticity, Kelvin

PRIMARIES = ((0.70, 0.30), (0.17, 0.72), (0.145, 0.03))
TO_XYZ = np.array([[x / y, 1, (1 - x - y) / y] for x, y in PRIMARIES]).T
FROM_XYZ = np.linalg.inv(TO_XYZ)

TOP_LEVEL = 254
STEPS_PER_DOUBLING = 40
POWER_LIMIT_LUX = 79
PRIMARY_LIMITS_LUX = np.array([40, 105, 4.5])


def bands(xy: Chromaticity) -> Vector:
    """One lux of a colour. One outside the bulb's gamut comes out on its edge."""
    x, y = xy
    shares: Vector = np.clip(FROM_XYZ @ (x, y, 1 - x - y), 0, None)
    return shares / float(shares.sum())


def white_xy(mireds: int) -> Chromaticity:
    return Kelvin(round(1e6 / mireds)).xy


def lux_and_xy(light: Vector) -> tuple[float, Chromaticity]:
    x, y, z = (TO_XYZ @ light).tolist()
    return y, (x / (x + y + z), y / (x + y + z))


def full_output(xy: Chromaticity) -> Vector:
    """A cold bulb at its top level. Whites meet the power supply's limit, and saturated colours that of one LED."""
    shares = bands(xy)
    return shares / float(np.linalg.norm([1 / POWER_LIMIT_LUX, *(shares / PRIMARY_LIMITS_LUX)], 4))


def dimmed(level: float) -> float:
    """The share of full output at a level of 0 to 254."""
    return float(min(level, 1) * 2 ** ((level - TOP_LEVEL) / STEPS_PER_DOUBLING))


def dimmer_level(percent: float) -> int:
    return max(round(percent / 100 * TOP_LEVEL), 1) if percent > 0 else 0


ROOM_LIGHT = 0.4 * bands((0.31, 0.33))
