"""Zigbee2MQTT's JSON."""

import json
import math
from typing import Any

from labd_drivers.colors import Color
from labd_drivers.hub import Bulb

Json = dict[str, Any]


def decode(payload: bytes) -> Any:
    """JSON, or else the bare text."""
    try:
        return json.loads(payload)
    except ValueError, RecursionError:
        return payload.decode(errors="replace")


def is_online(state: Any) -> bool:
    """Old versions send the bare word."""
    return bool((state.get("state") if isinstance(state, dict) else state) == "online")


def lights(devices: Any) -> list[Bulb]:
    """Raises `ValueError` if `devices` is no list of devices."""
    try:
        return [bulb for device in devices if (bulb := _light(device))]
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("not a list of devices") from error


def _light(device: Json) -> Bulb | None:
    if not (definition := device.get("definition")) or device.get("type") == "Coordinator" or device.get("disabled"):
        return None
    takes_color = True
    if "exposes" in definition:
        if not (own := [part for part in definition["exposes"] if part.get("type") == "light"]):
            return None
        takes_color = {"brightness", "color_xy"} <= {feature.get("name") for feature in own[0].get("features", [])}
    address, name, model = str(device["ieee_address"]), str(device["friendly_name"]), str(definition["model"])
    return Bulb(address, name, model, device.get("software_build_id"), takes_color=takes_color)


def for_level(step: int) -> Json:
    return {"state": "ON", "brightness": step} if step else {"state": "OFF"}


def for_color(color: Color) -> Json:
    x, y = color.xy
    return {"color": {"x": round(x, 4), "y": round(y, 4)}}


def echoes(state: Any, asked: Json) -> bool:
    """Whether this is the state that follows `asked`, and not a report of something earlier."""
    match asked, state:
        case {"color": wanted}, {"color": {"x": int(x) | float(x), "y": int(y) | float(y)}}:
            return math.dist((x, y), (wanted["x"], wanted["y"])) < 0.001
        case {"brightness": wanted}, {"state": "ON", "brightness": int(step)}:
            return bool(step == wanted or (wanted, step) == (1, 2))  # Some bulbs go off at 1, and are sent 2.
        case {"state": "OFF"}, {"state": "OFF"}:
            return True
    return False


def failure(log: Any, name: str) -> str | None:
    """The line of the bridge's log that says that a command to this bulb has failed."""
    match log:
        case {"level": "error", "message": str(line)} if f"to '{name}' failed" in line:
            return line
        case {"level": "error", "message": str(line)} if f"Entity '{name}' is unknown" in line:
            return line
    return None
