"""The colours that a light can be asked for. `str()` of each is its canonical text."""

import colorsys
from dataclasses import dataclass

Chromaticity = tuple[float, float]


@dataclass(frozen=True)
class Preset:
    """A button in IKEA's app. `paper_hue` is the hue of the button, as the patch paper lists it, not of the light."""

    name: str
    hex: str
    xy: Chromaticity
    paper_hue: int

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Xy:
    x: float
    y: float

    @property
    def xy(self) -> Chromaticity:
        return self.x, self.y

    def __str__(self) -> str:
        return f"xy({self.x:g}, {self.y:g})"


@dataclass(frozen=True)
class Kelvin:
    kelvin: int

    @property
    def xy(self) -> Chromaticity:
        """The Planckian locus, by Krystek's (1985) rational fit, which holds from 1000 to 15000 K."""
        t = self.kelvin
        u = (0.860117757 + 1.54118254e-4 * t + 1.28641212e-7 * t * t) / (1 + 8.42420235e-4 * t + 7.08145163e-7 * t * t)
        v = (0.317398726 + 4.22806245e-5 * t + 4.20481691e-8 * t * t) / (1 - 2.89741816e-5 * t + 1.61456053e-7 * t * t)
        scale = 2 * u - 8 * v + 4
        return 3 * u / scale, 2 * v / scale

    def __str__(self) -> str:
        return f"{self.kelvin}K"


@dataclass(frozen=True)
class HueSaturation:
    """HSV hue in degrees and saturation in percent, read as an sRGB colour."""

    hue: float
    saturation: float

    @property
    def xy(self) -> Chromaticity:
        encoded = colorsys.hsv_to_rgb(self.hue / 360 % 1, self.saturation / 100, 1)
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in encoded]
        x, y, z = (sum(weight * c for weight, c in zip(row, linear, strict=True)) for row in SRGB_TO_XYZ)
        return x / (x + y + z), y / (x + y + z)

    def __str__(self) -> str:
        return f"hs({self.hue:g}, {self.saturation:g})"


Color = Preset | Xy | Kelvin | HueSaturation

SRGB_TO_XYZ = ((0.4124, 0.3576, 0.1805), (0.2126, 0.7152, 0.0722), (0.0193, 0.1192, 0.9505))

PRESETS = {
    preset.name: preset
    for preset in (
        Preset("saturated-red", "dc4b31", (0.66, 0.32), 9),
        Preset("dark-peach", "da5d41", (0.62, 0.34), 11),
        Preset("peach", "e57345", (0.58, 0.35), 17),
        Preset("warm-amber", "e78834", (0.58, 0.38), 28),
        Preset("candlelight", "ebb63e", (0.5516, 0.4075), 42),
        Preset("warm-white", "f1e0b5", (0.4599, 0.4106), 43),
        Preset("warm-glow", "efd275", (0.5056, 0.4152), 46),
        Preset("sunrise", "f2eccf", (0.4369, 0.4041), 50),
        Preset("yellow", "d6e44b", (0.45, 0.47), 65),
        Preset("lime", "a9d62b", (0.41, 0.51), 76),
        Preset("cool-white", "f5faf6", (0.3804, 0.3804), 132),
        Preset("cold-sky", "dcf0f8", (0.3221, 0.3317), 194),
        Preset("cool-daylight", "eaf6fb", (0.3451, 0.3451), 197),
        Preset("light-blue", "6c83ba", (0.20, 0.10), 223),
        Preset("blue", "4a418a", (0.17, 0.05), 248),
        Preset("saturated-purple", "8f2686", (0.31, 0.12), 305),
        Preset("light-purple", "c984bb", (0.34, 0.19), 312),
        Preset("light-pink", "e8bedd", (0.45, 0.28), 316),
        Preset("saturated-pink", "d9337c", (0.50, 0.24), 334),
        Preset("pink", "e491af", (0.50, 0.28), 338),
    )
}
