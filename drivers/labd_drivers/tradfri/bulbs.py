"""Finds the lights on a gateway."""

from dataclasses import dataclass, field
from typing import Any

import pytradfri
from pytradfri.device import Device

from labd_drivers.hub import Bulb, choose
from labd_drivers.tradfri.gateway import Gateway

_COMMANDS = pytradfri.Gateway()


@dataclass(frozen=True)
class TradfriBulb(Bulb):
    device: Device = field(kw_only=True)


def parse(body: Any, device_id: int) -> TradfriBulb | None:
    """A light, or None for another kind of device. Raises `ValueError` if `body` is not that device's record."""
    if not isinstance(body, dict) or body.get("9003") != device_id:
        raise ValueError("not the record that was asked for")
    if not body.get("3311"):
        return None
    # pytradfri insists on keys that some firmware leaves out.
    try:
        about = {"0": "", "1": "Tradfri light", "2": "", **body.get("3", {})}
        lights = [{"9003": 0, **body["3311"][0]}]
    except (TypeError, KeyError) as error:
        raise ValueError("not a light's record") from error
    device = Device({"5750": 2, "9019": 1, **body, "3": about, "3311": lights})  # type: ignore[dict-item]
    model, firmware = device.device_info.model_number, device.device_info.firmware_version
    return TradfriBulb(device_id, device.name or "", model, firmware, device.reachable, device=device)


async def fetch(gateway: Gateway, device_id: int) -> TradfriBulb | None:
    command = _COMMANDS.get_device(device_id)
    body = await gateway.send(command)
    try:
        return parse(body, device_id)
    except ValueError:
        raise gateway.garbled(command) from None


async def lights(gateway: Gateway) -> list[TradfriBulb]:
    return [light for device_id in await _device_ids(gateway) if (light := await fetch(gateway, device_id))]


async def find(gateway: Gateway, bulb: int | str | None) -> TradfriBulb:
    ids = await _device_ids(gateway)
    if not ids:  # Not a SetupError, in case the gateway is only starting up.
        raise gateway.trouble("lists no devices, so add the bulb in IKEA's app")
    # Each record costs a paced request, so an id spares a large installation the full list.
    if isinstance(bulb, int) and bulb in ids and (light := await fetch(gateway, bulb)):
        return light
    return choose(await lights(gateway), bulb, gateway.label)


async def gateway_firmware(gateway: Gateway) -> str:
    command = _COMMANDS.get_gateway_info()
    match await gateway.send(command):
        case {"9029": str(firmware)}:
            return firmware
    raise gateway.garbled(command)


async def _device_ids(gateway: Gateway) -> list[int]:
    command = _COMMANDS.get_devices()
    body = await gateway.send(command)
    if not isinstance(body, list) or not all(isinstance(device_id, int) for device_id in body):
        raise gateway.garbled(command)
    return body
