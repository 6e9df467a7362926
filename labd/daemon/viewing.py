"""A look at the bench as it is now, and a hand on its lamp while no run has it."""

import asyncio
import time
from contextlib import suppress

import cv2
import numpy as np
from sqlalchemy import Connection

from labd.core.colors import parse_color
from labd.core.errors import ConflictError, InvalidError, NotFoundError, nearest
from labd.core.huffman import with_huffman_tables
from labd.core.outlines import outline
from labd.core.rigs import CameraNow, Live
from labd.daemon.daemon import Daemon
from labd.imaging import exposure
from labd.rig import looks
from labd.rig.physical import load_calibration, shape
from labd.store import rigs, runs, scenes
from labd_drivers.camera import Frame
from labd_drivers.device import DeviceError
from labd_drivers.light import LightState

LOOK_S = 15
"""How long the devices stay open after the last look."""
BY_HAND_S = 600
"""How long a light that was set by hand stays, before it returns to its safe state."""


async def live(daemon: Daemon) -> Live:
    house, devices = daemon.house, daemon.house.rig.devices
    await _open(daemon)
    outlines = await house.database.read(_outlines, daemon)
    lux, cameras = {}, {}
    for name in devices.sensors.keys() & devices.opened.keys():
        try:
            lux[name] = (await devices.sensors[name].read(time.monotonic() - devices.sensors[name].period_s)).lux
        except DeviceError:
            await devices.close([] if daemon.rig_lane.run else [name])
    for name in devices.cameras:
        with suppress(ConflictError):
            image = await asyncio.to_thread(looks.pixels, await _frame(daemon, name))
            if image is not None:
                size = image.shape[1], image.shape[0]
                cameras[name] = CameraNow(
                    size=size, luma=exposure.luma(image), clipped=exposure.clipped(image), outline=outlines.get(name)
                )
    return Live(lux=lux, cameras=cameras)


async def picture(daemon: Daemon, camera: str) -> bytes:
    """A JPEG of the newest frame."""
    if camera not in (cameras := daemon.house.rig.devices.cameras):
        raise NotFoundError(f'there is no camera "{camera[:100]}": {nearest(camera, cameras)}')
    await _open(daemon)
    frame = await _frame(daemon, camera)
    return await asyncio.to_thread(_jpeg_of, frame)


def _jpeg_of(frame: Frame) -> bytes:
    if frame.format == "jpeg":
        return with_huffman_tables(frame.data)
    return cv2.imencode(".jpg", np.frombuffer(frame.data, np.uint8).reshape(frame.height, frame.width, 3))[1].tobytes()


async def set_light(daemon: Daemon, name: str, level: float, color: str | None) -> None:
    rig = daemon.house.rig
    if name not in rig.devices.lights:
        raise NotFoundError(f'there is no light "{name[:100]}": {nearest(name, rig.devices.lights)}')
    light, state = rig.devices.lights[name], LightState(level, parse_color(color) if color else None)
    try:
        if state.color:
            light.check(state.color)
    except ValueError as error:
        raise InvalidError(f"color: {error}") from None
    async with daemon.rig_lane.borrowed(light_for_s=BY_HAND_S):
        try:
            await rig.devices.open([name])
            await light.set(state)
            await asyncio.sleep(light.settings.latency_s + light.settings.fade_s)  # The next command must not overlap.
        except DeviceError as error:
            await rig.devices.close([name])
            raise ConflictError(str(error)) from None


async def _open(daemon: Daemon) -> None:
    """While a run has the rig, only what it has opened can be seen."""
    house = daemon.house
    wanted = [*house.rig.devices.sensors, *house.rig.devices.cameras]
    if daemon.rig_lane.keep_open(LOOK_S) and not house.rig.devices.opened.keys() >= set(wanted):
        with suppress(ConflictError, DeviceError):
            async with daemon.rig_lane.borrowed():
                await house.rig.devices.open(wanted)
                # As a run would expose them, so that clipping here means clipping there.
                for name, exposure_us in shape(
                    house.rig, await house.database.read(load_calibration, house.rig)
                ).exposures_us.items():
                    await house.rig.devices.cameras[name].lock(exposure_us)


async def _frame(daemon: Daemon, name: str) -> Frame:
    devices = daemon.house.rig.devices
    try:
        if name not in devices.opened:
            raise DeviceError(devices.failures.get(name, f'the run that has the rig is not using "{name}"'))
        return await devices.cameras[name].read(time.monotonic() - 1 / devices.cameras[name].settings.fps)
    except DeviceError as error:
        if not daemon.rig_lane.run:
            await devices.close([name])
        raise ConflictError(str(error)) from None


def _outlines(db: Connection, daemon: Daemon) -> dict[str, list[tuple[float, float]] | None]:
    standing = rigs.standing(db, daemon.house.name)
    run = daemon.rig_lane.run
    if not run or not standing.asked or standing.asked.run != run or not (title := runs.row(db, run)["scene"]):
        return {}
    views = scenes.get(db, title).content.cameras
    return {camera: outline(standing.asked.values, view) for camera, view in views.items()}
