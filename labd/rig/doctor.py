"""Tries every device, and says what to put right before a first sweep."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import pairwise
from statistics import median

from labd.core.colors import parse_color
from labd.core.conditions import RigShape
from labd.core.rigs import Finding
from labd.core.setpoints import Lamp, Setpoint
from labd.rig import looks
from labd.rig.calibrating import NATURAL_LUMA
from labd.rig.observations import Observation
from labd.rig.rig import Rig
from labd.rig.verdicts import differences, inspect
from labd_drivers.device import DeviceError
from labd_drivers.light import LightState

WATCHED_FRAMES = 30


def ok(subject: str, message: str) -> Finding:
    return Finding(verdict="ok", subject=subject, message=message)


def warning(subject: str, message: str) -> Finding:
    return Finding(verdict="warning", subject=subject, message=message)


def problem(subject: str, message: str) -> Finding:
    return Finding(verdict="problem", subject=subject, message=message)


async def examine(rig: Rig, shape: RigShape) -> list[Finding]:
    devices = rig.devices
    await rig.drop_silent_devices()
    with suppress(DeviceError):
        await rig.open(list(devices.cameras))
    findings = [problem(name, str(error)) for name, error in devices.failures.items()]
    for name, info in devices.opened.items():
        firmware = f", firmware {info.firmware}" if info.firmware else ""
        findings.append(ok(name, f"{info.model}{firmware}{' (simulated)' if info.simulated else ''}"))
        if info.details.get("exposure") == "not locked":
            findings.append(warning(name, "its exposure is not locked, so it cannot confirm the light"))
    if not devices.cameras:
        findings.append(problem("cameras", "there are none; add a [cameras.NAME] table"))
    if not devices.sensors:
        findings.append(warning("sensors", "there are none: plans cannot use lux, and only the cameras confirm light"))
    if devices.cameras and not devices.failures:
        try:
            async for finding in _in_the_light(rig, shape):
                findings.append(finding)
        except DeviceError as error:
            findings.append(problem("rig", str(error)))
    return findings


async def _in_the_light(rig: Rig, shape: RigShape) -> AsyncIterator[Finding]:
    color = parse_color(shape.reference.color)
    lamps = tuple(Lamp(name, 0, color) for name in shape.lights)
    dark = Setpoint(lamps, tuple(sorted(shape.exposures_us.items())))
    lit = await rig.visit(dark, WATCHED_FRAMES)
    for lamp in lamps:
        room = await rig.visit(dark)
        alone = tuple(Lamp(each.name, shape.reference.level if each is lamp else 0, color) for each in lamps)
        seen = await rig.visit(Setpoint(alone, dark.exposures_us), WATCHED_FRAMES)
        lit = seen if lamp is lamps[0] else lit
        for finding in _of_lamp(rig, lamp.name, room, seen):
            yield finding
        yield await _timing(rig, lamp.name, Setpoint(alone, dark.exposures_us))
    if flaw := inspect(lit, rig.tolerance, still=True):
        yield problem("scene", f"{flaw}. Trials would be rejected: look for flicker, daylight or movement")
    for camera in lit.look.cells:
        for finding in _of_camera(rig, camera, lit):
            yield finding


def _of_lamp(rig: Rig, name: str, room: Observation, lit: Observation) -> list[Finding]:
    noticed = differences(room.look, lit.look, rig.tolerance.times(3))
    if not noticed:
        return [
            problem(name, "nothing changes when it is switched on; check its power, and which bulb the settings name")
        ]
    findings = [
        problem(
            camera, f'it looks the same with "{name}" on and off; aim it at the scene, or its exposure is automatic'
        )
        for camera in lit.look.cells
        if camera not in noticed
    ]
    for sensor in lit.readings:
        off, on = room.lux(sensor) or 0, lit.lux(sensor) or 0
        figures = f'{on:.3g} lx with "{name}" at the reference level, {off:.3g} lx with it off'
        if on - off <= rig.devices.sensors[sensor].count_lux:
            findings.append(problem(sensor, f"{figures}; put it in the scene, facing the lamp"))
        elif off > on / 4:
            findings.append(warning(sensor, f"{figures}; darken the room, or it will dilute the lamp's colours"))
        else:
            findings.append(ok(sensor, figures))
    return findings


async def _timing(rig: Rig, name: str, lit: Setpoint) -> Finding:
    """Times one large step on the first camera, without trusting the settings."""
    light, camera = rig.devices.lights[name], lit.cameras[0]
    allowed_s = light.settings.latency_s + light.settings.fade_s
    level = next(lamp.level for lamp in lit.lamps if lamp.name == name)
    after = time.monotonic()  # A quick bulb may have dimmed by the time that the hub answers.
    await light.set(LightState(level=level / 2))
    sent = time.monotonic()
    rig.forget()
    samples = []
    while after < sent + 3 * allowed_s + 0.2:
        frame = await rig.devices.cameras[camera].read(after)
        after = frame.at
        if (cells := (await asyncio.to_thread(looks.sample, frame)).cells) is not None:
            samples.append((frame.began, cells))
    changing = [began for began, cells in samples if abs(looks.shift(cells, samples[-1][1])) > rig.tolerance.light]
    if not changing:
        return warning(name, f'"{camera}" did not see it dim')
    took_s = changing[-1] - sent
    if took_s > allowed_s:
        return problem(
            name, f"a change took {took_s:.2f} s; raise latency_s or fade_s, which add up to {allowed_s:g} s"
        )
    return ok(name, f"a change took {max(took_s, 0):.2f} s, of the {allowed_s:g} s that the settings allow")


def _of_camera(rig: Rig, name: str, lit: Observation) -> list[Finding]:
    fps = 1 / median(b.frame.at - a.frame.at for a, b in pairwise(lit.samples[name]))
    wanted, luma = rig.devices.cameras[name].settings.fps, looks.luma(lit.look.cells[name])
    picture = f"mean brightness {luma:.0f} of 255 at the reference light"
    return [
        ok(name, f"{fps:.1f} fps")
        if fps > 0.8 * wanted
        else warning(name, f"{fps:.1f} fps of {wanted:g}; give it a USB controller of its own, or lower fps"),
        ok(name, picture)
        if abs(luma - NATURAL_LUMA) < 70
        else warning(name, f"{picture}; `labd calibrate` finds a natural exposure if exposure_us is left out"),
    ]
