"""Holds a light's driver to the contract of `Light`, by what the rig's own instruments see of its bulb."""

import asyncio
import json
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict
from itertools import pairwise

from labd.core.rigs import Finding
from labd.rig.devices import gives
from labd.rig.rig import Rig
from labd.rig.verdicts import plausible_color
from labd.rig.witness import BreachError, CannotTellError, Witness, require
from labd_drivers.colors import Xy
from labd_drivers.device import DeviceError, DeviceInfo, SetupError
from labd_drivers.light import LightSettings, LightState

NO_COLOR = Xy(0.05, 0.05)
"""Outside the spectral locus."""
CHECK_S = 900
"""A backstop for a call that never returns, with time for a person to reach the hub."""

Check = Callable[[Witness], Awaitable[None]]
Switch = Callable[[bool], Awaitable[None]]
"""Takes the hub off the network, or with True puts it back."""


async def interface(w: Witness) -> None:
    """It has the settings and the steps of a light, and says what it is."""
    require(isinstance(w.light.settings, LightSettings), "its settings are not a subclass of LightSettings")
    require(isinstance(w.light.steps, int) and w.light.steps >= 2, "steps must be a whole number from 2 up")
    await w.light.close()
    info = await w.light.open()
    require(isinstance(info, DeviceInfo) and bool(info.model), "open() must return a DeviceInfo with a model")
    json.dumps(asdict(info))
    require(await w.light.reachable() is True, "reachable() is not True for a bulb that is there")


async def closing(w: Witness) -> None:
    """It can be closed twice, fails while closed, and works when opened again."""
    usual = await w.usual()
    await w.light.close()
    await w.light.close()
    await w.must_raise(DeviceError, w.light.set(LightState(w.low)), "set() on a closed light")
    await w.must_raise(DeviceError, w.light.reachable(), "reachable() on a closed light")
    await w.light.open()
    w.same(usual, await w.show(w.high), "the usual light, before closing and after opening again")


async def levels(w: Witness) -> None:
    """Light rises with the level, and a level is the same from above and below."""
    await w.show(w.high, w.white)
    rising = [(level, await w.show(level)) for level in (w.low, w.high, 100)]
    w.same(rising[1][1], await w.show(w.high), f"level {w.high:g} from above and from below")
    for (lower, dim), (higher, bright) in pairwise([(0, await w.show(0)), *rising]):
        require(w.brighter(dim, bright), f"level {higher:g} is no brighter than level {lower:g}")


async def lowest_step(w: Witness) -> None:
    """A level just above 0 is the lowest step, and not off."""
    off, lowest = await w.show(0), await w.show(100 / w.light.steps, w.white)
    w.same(lowest, await w.show(0.001), "level 0.001 and the lowest step")
    if not w.brighter(off, lowest):
        raise CannotTellError("the instruments cannot tell the lowest step from off")


async def colors(w: Witness) -> None:
    """Red, green and blue look like what they are called."""
    room, white = await w.show(0), await w.show(w.high, w.white)
    for color in w.colors():
        look = await w.show(color=color)
        require(bool(w.differences(white, look)), f"{color} looks like {w.white}")
        flaw = plausible_color(look, color, white, w.white, room)
        require(flaw is None, str(flaw))


async def parts(w: Witness) -> None:
    """Level and colour leave each other alone, and both arrive together, from on and from off."""
    color = w.colors()[0]
    await w.show(w.high, w.white)
    await w.show(w.low)
    wanted = await w.show(color=color)
    await w.show(w.high)
    w.same(wanted, await w.show(w.low), "a colour, before and after a change of level")
    together = await w.show(w.high, w.white)
    w.same(await w.usual(), together, "level and colour together, and one by one")
    await w.show(0)
    w.same(wanted, await w.show(w.low, color), "level and colour together from off, and one by one")


async def timing(w: Witness) -> None:
    """A change is over within latency_s and fade_s, and switch_on_s more from off."""
    settings = w.light.settings
    await w.show(0)
    for state, more_s, what in (
        (LightState(w.high), settings.switch_on_s, "switching on"),
        (LightState(w.low), 0, "dimming"),
        *((LightState(color=color), 0, "a change of colour") for color in w.colors(needed=False)[:1]),
    ):
        await w.light.set(state)
        await asyncio.sleep(settings.latency_s + settings.fade_s + more_s)
        w.same(await w.look(), await w.show(), f"the light when {what} should have been over, and later")


async def refusals(w: Witness) -> None:
    """A level out of range and an impossible colour are refused before anything is sent."""
    before = await w.show(w.high, w.white)
    require(not gives(w.light, NO_COLOR), f"check() accepts {NO_COLOR}, which no light can give")
    for state in (LightState(-1), LightState(101), LightState(math.nan), LightState(w.low, NO_COLOR)):
        await w.must_raise(ValueError, w.light.set(state), f"set({state})")
    w.same(before, await w.show(), "the light before and after the refusals")


async def repeats(w: Witness) -> None:
    """A command is sent even if it is the same as the last, since that one may have been lost."""
    before = await w.show(w.high, w.white)
    other = type(w.light)(w.light.name, w.light.settings)  # type: ignore[call-arg]
    try:
        await other.open()
        await other.set(LightState(w.low))
    except DeviceError as error:
        raise CannotTellError(f"a second driver could not change the light meanwhile ({error})") from None
    finally:
        await other.close()
    await w.show()
    w.same(before, await w.show(w.high), f"level {w.high:g}, before and after another program had changed it")


async def cancelling(w: Witness) -> None:
    """A command that is cancelled does not land on top of the next."""
    before = await w.show(w.high, w.white)
    setting = asyncio.create_task(w.light.set(LightState(w.low, next(iter(w.colors(needed=False)), None))))
    await asyncio.sleep(0)
    setting.cancel()
    with suppress(asyncio.CancelledError):
        await setting
    w.same(before, await w.show(w.high, w.white), "the light before a cancelled command, and after setting it again")


def outage(switch: Switch) -> Check:
    async def outage(w: Witness) -> None:
        """With the hub gone, calls fail in time as a passing trouble, and it works again afterwards."""
        usual = await w.usual()
        await switch(False)
        try:
            for call, what in ((lambda: w.light.set(LightState(w.low)), "set()"), (w.light.open, "open()")):
                error = await w.must_raise(DeviceError, call(), f"{what} with the hub gone")
                require(not isinstance(error, SetupError), f"{what} raises SetupError, which would end a run: {error}")
                require(w.light.name in str(error), f"the error of {what} does not name the light: {error}")
                await w.light.close()
        finally:
            await switch(True)
        await w.reopen()
        w.same(usual, await w.show(w.high, w.white), "the usual light, before and after the outage")

    return outage


CHECKS = (interface, closing, levels, lowest_step, colors, parts, timing, refusals, repeats, cancelling)


async def examine(rig: Rig, light: str, checks: list[Check]) -> AsyncIterator[Finding]:
    """One finding for each check. Raises `DeviceError` if the rig cannot be opened, and leaves its lights safe."""
    try:
        await rig.open(list(rig.devices.cameras))
        try:
            witness = Witness(rig, light)
            await witness.darken_the_others()
            for check in checks:
                yield await _judged(check, witness)
        finally:
            with suppress(DeviceError):
                await rig.leave_safe()
    finally:
        await rig.close()


async def _judged(check: Check, witness: Witness) -> Finding:
    subject = check.__name__.replace("_", " ")
    try:
        async with asyncio.timeout(CHECK_S):
            await check(witness)
    except CannotTellError as doubt:
        return Finding(verdict="warning", subject=subject, message=f"Not checked: {doubt}.")
    except Exception as error:  # Whatever a driver raises is a finding about it.
        said = str(error) if isinstance(error, BreachError | DeviceError) else repr(error)
        with suppress(Exception):
            await witness.light.close()
            await witness.light.open()
        return Finding(verdict="problem", subject=subject, message=f"{check.__doc__} It does not hold: {said}")
    return Finding(verdict="ok", subject=subject, message=check.__doc__ or "")
