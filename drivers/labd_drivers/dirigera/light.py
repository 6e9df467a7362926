"""One bulb on a DIRIGERA hub."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from pydantic import Field

from labd_drivers.colors import Color
from labd_drivers.device import DeviceInfo, SettingsPath
from labd_drivers.dirigera import attributes
from labd_drivers.dirigera.api import Api
from labd_drivers.dirigera.attributes import DirigeraBulb
from labd_drivers.hub import Host, HubLight, choose
from labd_drivers.light import LightSettings


class DirigeraSettings(LightSettings):
    host: Host
    port: int = Field(8443, ge=1, le=65535)
    credentials: SettingsPath = Field(Path("dirigera.json"), validate_default=True)
    bulb: int | str | None = Field(None, description="Its id or name; not needed if the hub has one light.")
    timeout_s: float = Field(6, gt=0, le=600)


async def survey(api: Api) -> tuple[list[DirigeraBulb], str]:
    """The hub's lights, and its own firmware."""
    records = await api.send("GET", "/devices")
    try:
        lights = [light for record in records if (light := attributes.parse(record))]
        own = [record["attributes"].get("firmwareVersion") for record in records if record["type"] == "gateway"]
    except ValueError, LookupError, TypeError, AttributeError:
        raise api.trouble("sent a garbled list of devices") from None
    if not records:  # Not a SetupError, in case the hub is only starting up.
        raise api.trouble("lists no devices, so add the bulb in IKEA's app")
    return lights, str(next(filter(None, own), "unknown"))


class DirigeraLight(HubLight):
    Settings = DirigeraSettings
    settings: DirigeraSettings
    steps = 100
    _api: Api
    _bulb: DirigeraBulb

    def check(self, color: Color) -> None:
        attributes.check(color)

    async def _connect(self) -> DeviceInfo:
        settings = self.settings
        self._api = Api.paired(self._label, settings.host, settings.port, settings.credentials, settings.timeout_s)
        self._held.push_async_callback(self._api.aclose)
        lights, firmware = await survey(self._api)
        self._bulb = bulb = choose(lights, settings.bulb, self._api.label)
        details = {"hub": "DIRIGERA", "id": bulb.id, "name": bulb.name, "gateway_firmware": firmware}
        return DeviceInfo(bulb.model, bulb.firmware, details=dict(details))

    async def _send_level(self, step: int, was_on: bool) -> None:
        # The hub heeds only the first attribute of a request, and no level while it believes the bulb to be off.
        await self._patch({"isOn": step > 0})
        if step:
            await asyncio.sleep(0 if was_on else self.settings.latency_s)
            await self._patch({"lightLevel": step})

    async def _send_color(self, color: Color) -> None:
        await self._patch(attributes.for_color(color, self._bulb.kelvins))

    async def _ask_reachable(self) -> bool:
        try:
            now = attributes.parse(await self._api.send("GET", self._path))
        except ValueError:
            raise self._api.trouble("sent a garbled record of the bulb") from None
        return now is not None and now.reachable

    async def _patch(self, values: Mapping[str, float]) -> None:
        await self._api.send("PATCH", self._path, json=[{"attributes": values, "transitionTime": 0}])

    @property
    def _path(self) -> str:
        return f"/devices/{quote(str(self._bulb.id), safe='')}"
