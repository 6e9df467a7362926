"""One bulb on a Tradfri gateway."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator
from pytradfri.command import Command
from pytradfri.device.light_control import LightControl

from labd_drivers.colors import Color
from labd_drivers.device import DeviceInfo, SettingsPath
from labd_drivers.hub import Host, HubLight
from labd_drivers.light import LightSettings
from labd_drivers.network import is_loopback
from labd_drivers.tradfri import bulbs, commands, credentials
from labd_drivers.tradfri.gateway import Gateway


class TradfriSettings(LightSettings):
    host: Host
    credentials: SettingsPath = Field(Path("tradfri.json"), validate_default=True)
    bulb: int | str | None = Field(None, description="Its id or name; not needed if the gateway has one light.")
    dtls: bool = True
    gap_s: float = Field(0.2, ge=0, le=60, description="The pause between one reply and the next request.")
    timeout_s: float = Field(6, gt=0, le=600)

    @model_validator(mode="after")
    def _plain_only_on_loopback(self) -> Self:
        if not self.dtls and not is_loopback(self.host):
            raise ValueError(f'dtls = false is allowed only for a gateway on this machine, not for "{self.host}"')
        return self


class TradfriLight(HubLight):
    Settings = TradfriSettings
    settings: TradfriSettings
    _gateway: Gateway
    """Kept when closed, so that its pacing outlasts a close and an open."""
    _bulb: bulbs.TradfriBulb

    def check(self, color: Color) -> None:
        commands.check(color)

    async def _connect(self) -> DeviceInfo:
        settings = self.settings
        key = credentials.load(settings.credentials, self._label, settings.host) if settings.dtls else None
        self._gateway = Gateway(self._label, settings.host, key, settings.gap_s, settings.timeout_s)
        self._held.push_async_callback(self._gateway.aclose)
        firmware = await bulbs.gateway_firmware(self._gateway)
        self._bulb = bulb = await bulbs.find(self._gateway, settings.bulb)
        details = {"hub": "Tradfri", "id": bulb.id, "name": bulb.name, "gateway_firmware": firmware}
        return DeviceInfo(bulb.model, bulb.firmware, details=dict(details))

    async def _send_level(self, step: int, was_on: bool) -> None:
        await self._put(commands.set_level(LightControl(self._bulb.device), step))

    async def _send_color(self, color: Color) -> None:
        await self._put(commands.set_color(LightControl(self._bulb.device), color))

    async def _ask_reachable(self) -> bool:
        now = await bulbs.fetch(self._gateway, int(self._bulb.id))
        return now is not None and now.reachable

    async def _put(self, command: Command[None]) -> None:
        if await self._gateway.send(command) is not None:
            raise self._gateway.garbled(command)
