"""Which colours an IKEA colour bulb can give, and which of them hue and saturation can name."""

import colorsys
import math

from labd_drivers.colors import PRESETS, SRGB_TO_XYZ, Chromaticity, Color, HueSaturation, Kelvin

_SRGB_PRIMARIES = [(x / (x + y + z), y / (x + y + z)) for x, y, z in zip(*SRGB_TO_XYZ, strict=True)]
_SRGB_EDGES = [(_SRGB_PRIMARIES[(corner + 1) % 3], _SRGB_PRIMARIES[(corner + 2) % 3]) for corner in range(3)]
"""Anticlockwise; each lies opposite the primary of its number."""
_KNOWN_COLORS = _SRGB_PRIMARIES + [preset.xy for preset in PRESETS.values()]
_MARGIN_XY = 0.005
# The convex hull of the known colours, as how far they reach in each direction.
_REACH = [
    (dx, dy, max(dx * x + dy * y for x, y in _KNOWN_COLORS) + _MARGIN_XY)
    for dx, dy in ((math.cos(math.radians(angle)), math.sin(math.radians(angle))) for angle in range(360))
]


def check_bulb(color: Color) -> None:
    if isinstance(color, Kelvin) and not 1000 <= color.kelvin <= 15000:
        raise ValueError(f"{color} is out of range; use 1000K to 15000K")
    x, y = color.xy
    if not all(dx * x + dy * y <= reach for dx, dy, reach in _REACH):
        nearest = min(PRESETS.values(), key=lambda preset: math.dist(preset.xy, (x, y)))
        raise ValueError(f"{color} is outside the colours that an IKEA bulb can give; the nearest preset is {nearest}")


def nearest_hue_saturation(xy: Chromaticity) -> HueSaturation:
    """The colour itself if it lies inside sRGB, and otherwise the nearest in xy."""
    if min(_weights(xy)) < 0:
        xy = min((_nearest_on(edge, xy) for edge in _SRGB_EDGES), key=lambda point: math.dist(point, xy))
    sizes = [sum(column) for column in zip(*SRGB_TO_XYZ, strict=True)]
    linear = [max(weight, 0) / size for weight, size in zip(_weights(xy), sizes, strict=True)]
    shares = [part / max(linear) for part in linear]
    red, green, blue = (12.92 * c if c <= 0.0031308 else 1.055 * c ** (1 / 2.4) - 0.055 for c in shares)
    hue, saturation, _ = colorsys.rgb_to_hsv(red, green, blue)
    return HueSaturation(round(hue * 360, 2) % 360, round(saturation * 100, 2))


def _weights(xy: Chromaticity) -> list[float]:
    """Barycentric coordinates in sRGB's triangle, up to a common factor."""
    x, y = xy
    return [(bx - ax) * (y - ay) - (by - ay) * (x - ax) for (ax, ay), (bx, by) in _SRGB_EDGES]


def _nearest_on(edge: tuple[Chromaticity, Chromaticity], xy: Chromaticity) -> Chromaticity:
    (ax, ay), (bx, by) = edge
    along = ((xy[0] - ax) * (bx - ax) + (xy[1] - ay) * (by - ay)) / math.dist(*edge) ** 2
    along = min(max(along, 0), 1)
    return ax + along * (bx - ax), ay + along * (by - ay)
