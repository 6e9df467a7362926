"""DIRIGERA's JSON: what a PATCH asks of a bulb, and the hub's own record, which believes it."""

import uuid
from datetime import UTC, datetime
from typing import Any

from labd.sim.bulb import Command
from labd.sim.photometry import TOP_LEVEL, dimmer_level, white_xy
from labd_drivers.colors import HueSaturation

Json = dict[str, Any]

FIRMWARE = "2.685.0"
RANGES = {"lightLevel": (1, 100), "colorHue": (0, 360), "colorSaturation": (0, 1), "colorTemperature": (2202, 4000)}
PAIR = ("colorHue", "colorSaturation")
BOUNDS = {"lamp": (4000, 2202), "fill": (250, 454)}
"""The "minimum" and "maximum" temperature: in kelvin from one bulb, and in mireds from the other."""


def device_id(name: str) -> str:
    return f"{uuid.uuid5(uuid.NAMESPACE_OID, name)}_1"


def interpret(body: Any, is_on: bool) -> tuple[Command | None, Json]:
    """The command for the bulb, if there is one, and the change to the record. Only the first attribute counts."""
    asked, transition_s = body[0]["attributes"], body[0].get("transitionTime", 0) / 1000
    name, value = next(iter(asked.items()))
    change = {each: asked[each] for each in PAIR} if name in PAIR else {name: value}
    for each, number in change.items():
        if each in RANGES and (isinstance(number, bool) or not RANGES[each][0] <= number <= RANGES[each][1]):
            raise ValueError(f"{each} is out of range")
    match name, value:
        case "isOn", bool():
            return Command(on=value, transition_s=transition_s), change
        case "lightLevel", int():
            return (Command(level=dimmer_level(value), transition_s=transition_s), change) if is_on else (None, {})
        case "colorTemperature", _:
            xy = white_xy(round(1e6 / value))
            return Command(xy=xy, transition_s=transition_s), change | {"colorMode": "temperature"}
        case "colorHue" | "colorSaturation", _:
            xy = HueSaturation(change["colorHue"], change["colorSaturation"] * 100).xy
            return Command(xy=xy, transition_s=transition_s), change | {"colorMode": "color"}
        case ("customName", str()) | ("startupOnOff", "startOn" | "startOff" | "startPrevious" | "startToggle"):
            return None, change
    raise ValueError(f"{name} cannot be set to that")


def _device(name: str, kinds: tuple[str, str], model: str, firmware: str, can_receive: list[str]) -> Json:
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    about = {"customName": name, "model": model, "manufacturer": "IKEA of Sweden"}
    return {
        "id": device_id(name),
        "type": kinds[0],
        "deviceType": kinds[1],
        "createdAt": now,
        "lastSeen": now,
        "isReachable": True,
        "attributes": about | {"firmwareVersion": firmware, "hardwareVersion": "1"},
        "capabilities": {"canSend": [], "canReceive": ["customName", *can_receive]},
        "deviceSet": [],
        "remoteLinks": [],
    }


def other_records() -> list[Json]:
    return [
        _device("hub", ("gateway", "gateway"), "DIRIGERA Hub for smart products", FIRMWARE, []),
        _device("remote", ("controller", "lightController"), "TRADFRI remote control", "2.3.014", []),
    ]


def bulb_record(name: str, level: int) -> Json:
    record = _device(name, ("light", "light"), "TRADFRI bulb E27 CWS 806lm", "1.0.021", ["isOn", *RANGES])
    record["attributes"] |= {
        "isOn": level > 0,
        "startupOnOff": "startOn",
        "lightLevel": round(100 * (level or TOP_LEVEL) / TOP_LEVEL),
        "colorMode": "temperature",
        "colorTemperature": 2700,
        "colorHue": 29.8,
        "colorSaturation": 0.65,
    } | dict(zip(("colorTemperatureMin", "colorTemperatureMax"), BOUNDS[name], strict=True))
    return record
