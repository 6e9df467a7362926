"""`labd init`: asks about the hardware that is plugged in, and writes the settings."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli_w
import typer
import tzlocal

from labd.cli import pair
from labd.cli.local import DEFAULT_CONFIG, ConfigFile
from labd.cli.output import say
from labd.core.errors import ConflictError, InvalidError, LabdError
from labd.core.schema import validate
from labd.core.settings import Settings
from labd_drivers.device import DeviceError
from labd_drivers.hub import Bulb

if TYPE_CHECKING:
    from labd_drivers.discover import Candidate

HUBS = {
    "Tradfri gateway": "tradfri",
    "DIRIGERA hub": "dirigera",
    "Zigbee2MQTT": "zigbee2mqtt",
    "none: I set the lamp by hand": None,
}
SENSORS = {
    "BH1750 on an Arduino": {"driver": "serial", "sketch": "bh1750"},
    "TSL2591 on an Arduino": {"driver": "serial", "sketch": "tsl2591"},
    "VEML7700 on an Arduino": {"driver": "serial", "sketch": "veml7700"},
    "Modbus probe (DFRobot SEN0644)": {"driver": "modbus"},
    "Konica Minolta CL-200A": {"driver": "cl200a"},
}
UTC_NAMES = {"UTC", "UCT", "Universal", "Zulu", "GMT"}
NEXT = """
Wrote {config}. Next:
  labd serve{option}    and leave it running; then, in another terminal:
  labd doctor     tries every device
  labd calibrate  takes about ten minutes, in a dark room
  labd run {plan} --wait"""
FIRST_PLAN = """name: first sweep
sweep:
  color: [warm-white, dark-peach, light-blue]
  level: [40, 60, 80]
frames: 5
detectors: [yolo11n]
"""


def init(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Set up a rig: pair the lamp, find the sensor and cameras, and write labd.toml."""
    from labd.daemon.config import load
    from labd_drivers import discover

    if config.exists():
        raise ConflictError(f"{config} exists already; edit it, or name another file with --config")
    config.parent.mkdir(parents=True, exist_ok=True)
    name = typer.prompt("A name for this rig", "bench")
    settings: dict[str, Any] = {"name": name}
    if timezone := choose_timezone(tzlocal.get_localzone_name(), sys.stdin.isatty()):
        settings["timezone"] = timezone
    tables = {
        "lights": _light(config.parent),
        "sensors": _sensor(discover.serial_ports()),
        "cameras": _cameras(discover.cameras()),
    }
    config.touch(0o600)  # It will come to hold the addresses of alerts, and perhaps a database's password.
    config.write_text(tomli_w.dumps(settings | {group: own for group, own in tables.items() if own}), encoding="utf-8")
    load(config)
    if not (plan := config.parent / "first-sweep.yaml").exists():
        plan.write_text(FIRST_PLAN)
    say(NEXT.format(config=config, plan=plan, option="" if config == DEFAULT_CONFIG else f" --config {config}"))


def choose_timezone(system_timezone: str | None, is_interactive: bool) -> str | None:
    """Return the zone to store. A container or a server reports UTC wherever the lab is, so UTC is never assumed."""
    if system_timezone and system_timezone.removeprefix("Etc/") not in UTC_NAMES:
        return system_timezone
    if not is_interactive:
        say("This machine's time zone is UTC. If the lab's is not, set `timezone` in the settings; schedules use it.")
        return None
    while True:
        typed = typer.prompt("The lab's time zone, such as Europe/Berlin or UTC").strip()
        try:
            return validate(Settings, {"name": "rig", "timezone": typed}).timezone.key
        except InvalidError as error:
            say(error)


def _choose(question: str, choices: list[str]) -> int:
    for number, choice in enumerate(choices, 1):
        say(f"  {number}. {choice}")
    while not 1 <= (answer := int(typer.prompt(question, 1, type=int))) <= len(choices):
        say(f"Type a number from 1 to {len(choices)}.")
    return answer - 1


def _light(folder: Path) -> dict[str, Any]:
    while driver := list(HUBS.values())[_choose("What is the bulb on", list(HUBS))]:
        key = folder.absolute() / f"{driver}.json"
        host = typer.prompt("Its MQTT broker's address" if driver == "zigbee2mqtt" else "Its address").strip()
        table = {"host": host, "credentials": str(key)}
        try:
            found = _pair(driver, table, anew=not key.exists() or not typer.confirm(f"Use the key in {key}?", True))
        except (DeviceError, InvalidError) as error:
            say(error)
            continue
        if not (lights := [light for light in found if light.takes_color]):
            raise LabdError("the hub has no colour bulb; add one to it, and run `labd init` again")
        bulb = lights[_choose("Which bulb lights the bench", list(map(pair.describe, lights)))].id
        beside = {"credentials": key.name} if "credentials" in table else {}
        return {"lamp": {"driver": driver} | table | beside | {"bulb": bulb}}
    return {}


def _pair(driver: str, table: pair.Table, anew: bool) -> Sequence[Bulb]:
    """Adds to `table` what else the hub needs."""
    if driver == "tradfri":
        return pair.on_tradfri(table, typer.prompt("The security code under it", hide_input=True) if anew else None)
    if driver == "dirigera":
        return pair.on_dirigera(table, anew)
    table["port"] = typer.prompt("Its port (8883 is taken for TLS)", 1883, type=int)
    table["tls"] = table["port"] == 8883
    table["base_topic"] = typer.prompt("Zigbee2MQTT's base topic", "zigbee2mqtt").strip()
    username = typer.prompt("A user name (Enter if none is needed)", "", show_default=False).strip() if anew else None
    if anew and not username:
        del table["credentials"]
    return pair.on_zigbee2mqtt(table, username)


def _sensor(ports: list[Candidate]) -> dict[str, Any]:
    kinds = [*SENSORS, "none"]
    if (kind := kinds[_choose("Which lux sensor", kinds)]) == "none":
        return {}
    choice = _choose("On which port", [*(f"{port.path} ({port.model})" for port in ports), "another"]) if ports else 0
    port = ports[choice].path if choice < len(ports) else Path(typer.prompt("Its serial port")).absolute()
    return {"lux": SENSORS[kind] | {"port": str(port)}}


def _cameras(found: list[Candidate]) -> dict[str, Any]:
    devices = [str(each.path) for each in found if typer.confirm(f"Use {each.model}, at {each.path}?", True)]
    if not found:
        say("No camera was found. If one is plugged in, check that you are in the group video.")
    while device := typer.prompt("Another camera's device (Enter if there is none)", "", show_default=False):
        devices.append(device.strip())
    names = ["camera"] if len(devices) == 1 else [f"camera{number}" for number in range(1, len(devices) + 1)]
    return {name: {"driver": "uvc", "device": device} for name, device in zip(names, devices, strict=True)}
