"""Colours as plans and settings spell them."""

import math
import re
from typing import Annotated

from pydantic import BeforeValidator

from labd.core.errors import nearest
from labd.core.schema import respell, spelling
from labd_drivers.colors import PRESETS, Color, HueSaturation, Kelvin, Xy

_XYZ_TO_SRGB = ((3.2406, -1.5372, -0.4986), (-0.9689, 1.8758, 0.0415), (0.0557, -0.2040, 1.0570))
_WHITES = [Kelvin(kelvin).xy for kelvin in range(2000, 8001, 50)]


def parse_color(typed: object) -> Color:
    """A preset's name, `2700K`, `{x: , y: }`, or the canonical text of one of these."""
    if isinstance(typed, dict):
        point = respell(typed)
        if point.keys() != {"x", "y"}:
            raise ValueError("a colour given by coordinates needs exactly x and y")
        typed = f"xy({point['x']}, {point['y']})"
    text = " ".join(str(typed).lower().split())
    name = spelling(text).replace("_", "-")
    if name in PRESETS:
        return PRESETS[name]
    if match := re.fullmatch(r"(\d{1,6}) ?k", text):
        if not 1000 <= int(match[1]) <= 15000:
            raise ValueError(f"{typed} is outside 1000K to 15000K")
        return Kelvin(int(match[1]))
    if match := re.fullmatch(r"xy\((\d*\.?\d+), ?(\d*\.?\d+)\)", text):
        x, y = round(float(match[1]), 4), round(float(match[2]), 4)
        if min(x, y) <= 0 or x + y > 1:
            raise ValueError(f"x {x:g}, y {y:g} is no colour: both must be above 0, and their sum at most 1")
        return Xy(x, y)
    if (match := re.fullmatch(r"hs\((\d*\.?\d+), ?(\d*\.?\d+)\)", text)) and float(match[2]) <= 100:
        return HueSaturation(float(match[1]), float(match[2]))
    if text.isdigit():
        raise ValueError(f'{text} is no colour: write "{text}K" for a temperature, or use the factor hue or paper_hue')
    raise ValueError(f'unknown colour "{text[:100]}": {nearest(name, PRESETS)}')


ColorText = Annotated[str, BeforeValidator(lambda typed: str(parse_color(typed)))]


def linear_rgb(color: Color) -> tuple[float, float, float]:
    """In sRGB's primaries, with the largest at 1; what lies outside them is cut off."""
    x, y = color.xy
    parts = [
        max(0, sum(weight * each for weight, each in zip(row, (x, y, 1 - x - y), strict=True))) for row in _XYZ_TO_SRGB
    ]
    red, green, blue = (part / max(parts) for part in parts)
    return red, green, blue


def is_white(color: Color) -> bool:
    """Near the black-body line, where even a cheap lux sensor is roughly right."""
    return min(math.dist(color.xy, white) for white in _WHITES) < 0.012
