"""The hub's JSON: what it says of a light, and what to send for a colour. It takes no xy and no presets."""

import math
from dataclasses import dataclass
from typing import Any

from labd_drivers import gamut
from labd_drivers.colors import Color, HueSaturation, Kelvin, Preset
from labd_drivers.hub import Bulb

SAME_XY = 0.008
"""How far the light may lie from the colour asked for. The Tradfri gateway's whites stray as far from its presets."""
WHITES_K = {"warm-glow": 2202, "warm-white": 2700, "sunrise": 3000, "cool-white": 4000}


@dataclass(frozen=True)
class DirigeraBulb(Bulb):
    kelvins: range = range(0)


def parse(record: Any) -> DirigeraBulb | None:
    """A light, or None for another kind of device. Raises `ValueError` for anything else."""
    match record:
        case {"id": str(device_id), "type": "light", "attributes": dict(about), "capabilities": {"canReceive": [*can]}}:
            return DirigeraBulb(
                device_id,
                str(about.get("customName") or ""),
                str(about.get("model") or "DIRIGERA light"),
                about.get("firmwareVersion"),
                record.get("isReachable") is not False,
                all(name in can for name in ("lightLevel", "colorHue", "colorSaturation")),
                _kelvins(about) if "colorTemperature" in can else range(0),
            )
        case {"id": str(), "type": str(kind)} if kind != "light":
            return None
    raise ValueError("not a device's record")


def _kelvins(about: dict[str, Any]) -> range:
    """The bounds come in either order, and from some bulbs in mireds."""
    bounds = [about.get("colorTemperatureMin"), about.get("colorTemperatureMax")]
    kelvins = [int(1e6 / each if each < 1000 else each) for each in bounds if isinstance(each, int | float) and each]
    return range(min(kelvins), max(kelvins) + 1) if len(kelvins) == 2 else range(0)


def check(color: Color) -> None:
    gamut.check_bulb(color)
    nearest = gamut.nearest_hue_saturation(color.xy)
    if (distance := math.dist(nearest.xy, color.xy)) > SAME_XY:
        raise ValueError(
            f"{color} cannot be sent through a DIRIGERA hub, which takes only hue and saturation; "
            f"the nearest colour that can is {nearest}, {distance:.3f} away in xy"
        )


def for_color(color: Color, kelvins: range) -> dict[str, float]:
    """A white goes as a temperature if the bulb has it, since that, unlike a hue, means the same to every bulb."""
    kelvin = color.kelvin if isinstance(color, Kelvin) else WHITES_K.get(color.name) if isinstance(color, Preset) else 0
    if kelvin and kelvin in kelvins:
        return {"colorTemperature": kelvin}
    named = color if isinstance(color, HueSaturation) else gamut.nearest_hue_saturation(color.xy)
    hue = named.hue % 360
    return {"colorHue": hue if hue <= 359 else round(hue) % 360, "colorSaturation": round(named.saturation / 100, 4)}
