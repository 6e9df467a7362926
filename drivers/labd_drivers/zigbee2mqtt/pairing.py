"""Zigbee2MQTT has no pairing of its own. This tries a login at its broker, and keeps it."""

from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path

from labd_drivers import keys
from labd_drivers.hub import Bulb
from labd_drivers.zigbee2mqtt.bridge import Bridge
from labd_drivers.zigbee2mqtt.light import saved_login
from labd_drivers.zigbee2mqtt.settings import Login, Zigbee2MqttSettings


async def pair(settings: Zigbee2MqttSettings, login: Login, path: Path) -> None:
    """`path` is left as it was unless the login works."""
    settings.check_login_allowed()

    async def tried() -> Login:
        await _lights(settings, login)
        return login

    await keys.save(path, tried)


async def paired_lights(settings: Zigbee2MqttSettings) -> Sequence[Bulb]:
    return await _lights(settings, saved_login(settings, "pairing"))


async def _lights(settings: Zigbee2MqttSettings, login: Login | None) -> list[Bulb]:
    async with aclosing(Bridge("pairing", settings)) as bridge:
        return await bridge.open(login)
