"""The settings file with which a daemon drives this bench."""

from pathlib import Path
from typing import Any

from labd.sim import bulb
from labd.sim.hubs import Hub
from labd.sim.models import Model
from labd.sim.options import Options
from labd.sim.port import LINK, Instrument
from labd.sim.room import FIRST_LEVELS


def camera_socket(folder: Path, name: str) -> Path:
    return folder / f"{name}.sock"


def settings_table(
    folder: Path, options: Options, hub: Hub, instrument: Instrument | None, cameras: dict[str, Model]
) -> dict[str, Any]:
    speed = options.speed
    delays = {
        "latency_s": bulb.LATENCY_S[1] / speed,
        "fade_s": bulb.FADE_S / speed,
        "switch_on_s": bulb.SWITCH_ON_S / speed,
    }
    table: dict[str, Any] = {"name": folder.name, "data": "data", "simulated": True, "speed": speed}
    table["lights"] = {name: hub.light_settings(name) | delays for name in list(FIRST_LEVELS)[: options.lamps]}
    if instrument:
        table["sensors"] = {"lux": instrument.settings | {"port": LINK}}
    table["cameras"] = {
        name: {
            "driver": "uvc",
            "device": f"sim:{camera_socket(folder, name)}",
            "model": model.title,
            "width": model.sizes[0][0],
            "height": model.sizes[0][1],
            "fps": model.rates[0],
            "exposure_us": model.exposure_us,
        }
        for name, model in cameras.items()
    }
    return table
