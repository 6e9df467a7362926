"""Commands one light directly, with none of a run's safeguards, and reports what the instruments make of it."""

import asyncio
import time
from collections.abc import Awaitable

from labd.core.colors import parse_color
from labd.core.setpoints import Setpoint
from labd.rig import looks, verdicts
from labd.rig.devices import OPEN_S, gives
from labd.rig.looks import Look
from labd.rig.rig import Rig
from labd_drivers.colors import Color, HueSaturation
from labd_drivers.device import DeviceError
from labd_drivers.light import Light, LightState

COLORS = [HueSaturation(hue, 90) for hue in (0, 120, 240)]
RETURN_S = 180
"""How long a hub may take to start."""


class BreachError(Exception):
    """The driver has broken its contract."""


class CannotTellError(Exception):
    """This rig cannot show whether the driver keeps to its contract."""


def require(holds: bool, breach: str) -> None:
    if not holds:
        raise BreachError(breach)


class Witness:
    def __init__(self, rig: Rig, name: str) -> None:
        self.light, self._rig = rig.devices.lights[name], rig
        self.white, self.high = parse_color(rig.settings.reference.color), rig.settings.reference.level
        self.low = self.high * 2 / 3

    def colors(self, needed: bool = True) -> list[Color]:
        found: list[Color] = [color for color in COLORS if gives(self.light, color)]
        if needed and not found:
            raise CannotTellError("it refuses red, green and blue")
        return found

    async def darken_the_others(self) -> None:
        for other in self._rig.devices.lights.values():
            if other is not self.light:
                await other.set(LightState(0))
                await asyncio.sleep(_patience_s(other))

    async def show(self, level: float | None = None, color: Color | None = None) -> Look:
        """The light, well after it should have settled. With neither part, nothing is sent."""
        if level is not None or color is not None:
            await self.light.set(LightState(level, color))
        await asyncio.sleep(_patience_s(self.light))
        return await self.look()

    async def look(self) -> Look:
        rig = self._rig
        exposures_us = tuple((name, camera.settings.exposure_us) for name, camera in rig.devices.cameras.items())
        seen = await rig.visit(Setpoint((), exposures_us))
        if seen.look.cells.keys() != rig.devices.cameras.keys():
            raise CannotTellError("a camera sends only damaged frames")
        return seen.look

    async def usual(self) -> Look:
        """The reference light, reached one part at a time. It leaves the lamp at another level."""
        await self.show(self.high)
        usual = await self.show(color=self.white)
        await self.show(self.low)
        return usual

    def differences(self, one: Look, other: Look) -> list[str]:
        """Twice a run's tolerance, since the bulb warms and cools on the way."""
        return list(verdicts.differences(one, other, self._rig.tolerance.times(2)).values())

    def same(self, one: Look, other: Look, what: str) -> None:
        found = self.differences(one, other)
        require(not found, f"these differ: {what} ({', '.join(found)})")

    def brighter(self, dim: Look, bright: Look) -> bool:
        lumas = [sum(map(looks.luma, look.cells.values())) for look in (dim, bright)]
        return bool(self.differences(dim, bright)) and (lumas[1] > lumas[0] or (bright.lux or 0) > (dim.lux or 0))

    async def must_raise[E: Exception](self, kind: type[E], call: Awaitable[object], what: str) -> E:
        try:
            async with asyncio.timeout(OPEN_S):
                await call
        except kind as error:
            return error
        except TimeoutError:
            raise BreachError(f"{what} has no deadline of its own, or does not turn it into {kind.__name__}") from None
        raise BreachError(f"{what} does not raise {kind.__name__}")

    async def reopen(self) -> None:
        deadline = time.monotonic() + RETURN_S
        while True:
            try:
                await self.light.open()
                return
            except DeviceError:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(_patience_s(self.light))


def _patience_s(light: Light) -> float:
    return 1.5 * (light.settings.latency_s + light.settings.fade_s) + light.settings.switch_on_s
