"""Zigbee2MQTT's JSON: its list of devices, and the Zigbee commands that it makes of a `set`."""

from typing import Any

from labd.sim.bulb import WARM_WHITE, Command
from labd.sim.photometry import TOP_LEVEL, white_xy

Json = dict[str, Any]

ADDRESSES = {"lamp": "0x0000000000010001", "fill": "0x0000000000010002"}
MIREDS = (250, 454)


def friendly_name(lamp: str) -> str:
    return f"bench/{lamp}"


def devices(lamps: list[str]) -> list[Json]:
    features = [{"name": name} for name in ("state", "brightness", "color_temp", "color_xy", "color_hs")]
    bulb = {"model": "LED1924G9", "vendor": "IKEA", "exposes": [{"type": "light", "features": features}]}
    remote = {"model": "E1524/E1810", "vendor": "IKEA", "exposes": [{"type": "enum", "name": "action"}]}
    rows = [
        ("Coordinator", "0x0000000000000000", "Coordinator", None),
        ("remote", "0x0000000000010000", "EndDevice", remote),
    ]
    rows += [(friendly_name(lamp), ADDRESSES[lamp], "Router", bulb) for lamp in lamps]
    return [
        {"friendly_name": name, "ieee_address": address, "type": kind, "definition": definition}
        | ({"software_build_id": "1.0.021"} if definition is bulb else {})
        for name, address, kind, definition in rows
    ]


def first_state(level: int) -> Json:
    color = {"color": dict(zip("xy", WARM_WHITE, strict=True)), "color_mode": "xy", "color_temp": 370}
    return {"state": "ON" if level else "OFF", "brightness": level or TOP_LEVEL, "linkquality": 180} | color


def interpret(body: Json) -> list[tuple[str, Command, Json]]:
    """Each key that makes a command, with the state that is then taken for granted. They go out with no pause."""
    transition_s, found = float(body.get("transition", 0)), []
    change: Json
    if "state" in body or "brightness" in body:
        level = min(max(int(body["brightness"]), 0), TOP_LEVEL) if "brightness" in body else None
        on = {"ON": True, "OFF": False}[body.get("state", "ON").upper()] and level != 0
        change = {"state": "ON" if on else "OFF"} | ({"brightness": level} if on and level else {})
        command = Command(on, level if on else None, transition_s=transition_s)
        found.append(("state" if "state" in body else "brightness", command, change))
    if "color" in body:
        x, y = (round(float(body["color"][axis]), 4) for axis in "xy")
        if not (x >= 0 and y > 0 and x + y <= 1):
            raise ValueError("no colour")
        change = {"color": {"x": x, "y": y}, "color_mode": "xy"}
        found.append(("color", Command(xy=(x, y), transition_s=transition_s), change))
    elif "color_temp" in body:
        mireds = min(max(int(body["color_temp"]), MIREDS[0]), MIREDS[1])
        change = {"color_temp": mireds, "color_mode": "color_temp"}
        found.append(("color_temp", Command(xy=white_xy(mireds), transition_s=transition_s), change))
    return found
