"""Tradfri's JSON: what a PUT asks of a bulb, and the gateway's own record, which believes every word of it."""

import time
from typing import Any

from labd.sim.bulb import Command
from labd.sim.photometry import TOP_LEVEL
from labd_drivers.colors import PRESETS, Chromaticity, HueSaturation

LIGHTS, ON, DIMMER, TRANSITION = "3311", "5850", "5851", "5712"
HEX, HUE, SATURATION, X, Y = "5706", "5707", "5708", "5709", "5710"
REACHABLE = "9019"
FIRMWARE = "1.21.0057"
REMOTE_ID = 65536
BULB_IDS = {"lamp": 65537, "fill": 65538}

TOP_SATURATION = 65279
PRESETS_BY_HEX = {preset.hex: preset for preset in PRESETS.values()}
WIDTHS = {ON: 2, DIMMER: 256, HUE: 65536, SATURATION: 65536, X: 65536, Y: 65536, TRANSITION: 65536}

Json = dict[str, Any]


def interpret(body: Json) -> tuple[Command, Json]:
    """The command for the bulb, and the change to the record. Unknown keys, mireds among them, are passed over."""
    if not isinstance(body, dict) or any(not isinstance(body[key], int) for key in WIDTHS.keys() & body.keys()):
        raise ValueError("a light's values must be whole numbers")
    values = {key: body[key] % width for key, width in WIDTHS.items() if key in body}
    on = bool(values[ON]) if ON in values else None
    level = min(values[DIMMER], TOP_LEVEL) if DIMMER in values else None
    xy, change = _color(body.get(HEX), values)
    if level is not None:
        change |= {ON: int(level > 0), DIMMER: max(level, 1)}
    if on is not None and level != 0:
        change[ON] = int(on)
    dark = change.get(SATURATION, 0) > TOP_SATURATION
    return Command(on, level, xy, dark, values.get(TRANSITION, 0) / 10), change


def _color(hex_code: object, values: dict[str, int]) -> tuple[Chromaticity | None, Json]:
    if hex_code is not None:
        preset = PRESETS_BY_HEX.get(str(hex_code), PRESETS["warm-glow"])
        return preset.xy, _xy_keys(preset.xy) | {HEX: preset.hex}
    if X in values and Y in values:
        xy = values[X] / 65536, values[Y] / 65536
        return xy, _xy_keys(xy)
    if HUE in values or SATURATION in values:
        hue, saturation = values.get(HUE, 0), values.get(SATURATION, 0)
        asked = HueSaturation(hue / 65535 * 360, min(saturation / TOP_SATURATION, 1) * 100)
        pure_red = min(asked.hue, 360 - asked.hue) < 2 and asked.saturation > 95
        return (PRESETS["blue"] if pure_red else asked).xy, _xy_keys(asked.xy) | {HUE: hue, SATURATION: saturation}
    return None, {}


def _xy_keys(xy: Chromaticity) -> Json:
    return {HEX: "0", X: round(xy[0] * 65536), Y: round(xy[1] * 65536)}


def _device(number: int, name: str, kind: int, model: str, firmware: str, power_source: int) -> Json:
    about = {"0": "IKEA of Sweden", "1": model, "2": "", "3": firmware, "6": power_source}
    now = int(time.time())
    return {"9001": name, "9002": now, "9003": number, REACHABLE: 1, "9020": now, "9054": 0, "5750": kind, "3": about}


def remote_record() -> Json:
    return _device(REMOTE_ID, "remote", 0, "TRADFRI remote control", "2.3.014", 3) | {"15009": [{"9003": 0}]}


def bulb_record(name: str, level: int) -> Json:
    light = {"9003": 0, HUE: 5427, SATURATION: 42596} | interpret({DIMMER: level, HEX: PRESETS["warm-white"].hex})[1]
    return _device(BULB_IDS[name], name, 2, "TRADFRI bulb E27 CWS 806lm", "1.0.021", 1) | {LIGHTS: [light]}


def gateway_record() -> Json:
    clock = {"9059": int(time.time()), "9060": time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime())}
    names = {"9029": FIRMWARE, "9081": "virtual-bench", "9083": "000-00-000", "9023": "localhost"}
    return clock | names | dict.fromkeys(("9054", "9055", "9061", "9066", "9071", "9092", "9093", "9105"), 0)
