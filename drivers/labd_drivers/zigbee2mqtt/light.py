"""One bulb behind Zigbee2MQTT."""

from labd_drivers import gamut, keys
from labd_drivers.colors import Color
from labd_drivers.device import DeviceInfo
from labd_drivers.hub import Bulb, HubLight, choose
from labd_drivers.zigbee2mqtt import messages
from labd_drivers.zigbee2mqtt.bridge import Bridge, BulbSilentError
from labd_drivers.zigbee2mqtt.settings import Login, Zigbee2MqttSettings


def saved_login(settings: Zigbee2MqttSettings, label: str) -> Login | None:
    command = f"labd pair zigbee2mqtt {settings.host} --username NAME"
    return keys.load(Login, settings.credentials, label, command) if settings.credentials else None


class Zigbee2MqttLight(HubLight):
    Settings = Zigbee2MqttSettings
    settings: Zigbee2MqttSettings
    _bridge: Bridge
    _bulb: Bulb

    def check(self, color: Color) -> None:
        gamut.check_bulb(color)

    async def _connect(self) -> DeviceInfo:
        self._bridge = Bridge(self._label, self.settings)
        self._held.push_async_callback(self._bridge.aclose)
        lights = await self._bridge.open(saved_login(self.settings, self._label))
        self._bulb = bulb = choose(lights, self.settings.bulb, self._bridge.label)
        self._bridge.listen_to(bulb.name)
        # So far only the broker has spoken: a bridge that hangs leaves its "online" behind.
        await self._ask_reachable()
        return DeviceInfo(bulb.model, bulb.firmware, details={"hub": "Zigbee2MQTT", "id": bulb.id, "name": bulb.name})

    async def _send_level(self, step: int, was_on: bool) -> None:
        await self._set(messages.for_level(step))

    async def _send_color(self, color: Color) -> None:
        await self._set(messages.for_color(color))

    async def _ask_reachable(self) -> bool:
        try:
            await self._bridge.ask(self._bulb.name, "get", {"state": ""}, lambda state: isinstance(state, dict))
        except BulbSilentError:
            return False
        return True

    async def _set(self, asked: messages.Json) -> None:
        body = asked | {"transition": 0}
        await self._bridge.ask(self._bulb.name, "set", body, lambda state: messages.echoes(state, asked))
