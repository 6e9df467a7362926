"""What lights on a hub have in common: an address, a choice of bulb, and commands that must not overlap."""

import asyncio
import ipaddress
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

from labd_drivers.colors import Color
from labd_drivers.device import DeviceError, DeviceInfo, SetupError
from labd_drivers.light import LightSettings, LightState, dimmer_step

ZIGBEE_STEPS = 254


def _bare(host: str) -> str:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        if not all(0 < len(part) < 64 and set(part).isdisjoint(":/@?#[] ") for part in host.split(".")):
            raise ValueError("give a name or an address alone, with no port") from None
    return host


Host = Annotated[str, AfterValidator(_bare)]


@dataclass(frozen=True)
class Bulb:
    """A light, as its hub lists it."""

    id: int | str
    name: str
    model: str
    firmware: str | None = None
    reachable: bool = True
    takes_color: bool = True


def choose[B: Bulb](found: Sequence[B], bulb: int | str | None, label: str) -> B:
    matches = [light for light in found if bulb is None or str(bulb) in (str(light.id), light.name)]
    if len(matches) == 1:
        if not matches[0].takes_color:
            raise SetupError(f'{label} cannot set the colour of "{matches[0].name}"; labd needs a colour bulb')
        return matches[0]
    if not found:
        raise SetupError(f"{label} has no lights; add the bulb to it first")
    problem = "several lights" if matches else "no light"
    called = "" if bulb is None else f' called "{bulb}"'
    choices = ", ".join(f'{light.id} ("{light.name}")' for light in found)
    raise SetupError(f"{label} has {problem}{called}; set bulb to one of {choices}")


class HubLight(ABC):
    """Fits `Light`, given the few methods that know the hub's protocol."""

    steps = ZIGBEE_STEPS

    def __init__(self, name: str, settings: LightSettings) -> None:
        self.name = name
        self.settings = settings
        self._label = f'light "{name}"'
        self._is_open = self._known_on = False
        self._held = AsyncExitStack()

    async def open(self) -> DeviceInfo:
        await self.close()
        try:
            info = await self._connect()
        except BaseException:
            await self.close()
            raise
        self._is_open = True
        return info

    async def close(self) -> None:
        self._is_open = self._known_on = False
        await self._held.aclose()

    async def set(self, state: LightState) -> None:
        """A bulb that is off loses a colour, so level 0 is sent alone: give the colour again when switching on."""
        self._require_open()
        if state.color:
            self.check(state.color)
        if state.level is not None:
            step = dimmer_step(state.level, self.steps)
            was_on, self._known_on = self._known_on, False
            await self._send_level(step, was_on)
            self._known_on = step > 0
            if state.color is None or step == 0:
                return
            # A colour command would cut the fade short, and leave the bulb at some level on the way.
            settings = self.settings
            await asyncio.sleep(settings.latency_s + settings.fade_s + (0 if was_on else settings.switch_on_s))
        if state.color:
            await self._send_color(state.color)

    async def reachable(self) -> bool:
        self._require_open()
        return await self._ask_reachable()

    def _require_open(self) -> None:
        if not self._is_open:
            raise DeviceError(f"{self._label} is closed; open it first")

    @abstractmethod
    def check(self, color: Color) -> None: ...

    @abstractmethod
    async def _connect(self) -> DeviceInfo:
        """Whatever must be closed again goes into `_held`."""

    @abstractmethod
    async def _send_level(self, step: int, was_on: bool) -> None:
        """Step 0 is off, and any other switches on. `was_on` is false if that is not known."""

    @abstractmethod
    async def _send_color(self, color: Color) -> None: ...

    @abstractmethod
    async def _ask_reachable(self) -> bool: ...
