"""Runs inside QEMU: puts the UVC driver through its paces on vivid, and prints what it saw for the tests to judge."""

import asyncio
import json
import time
from contextlib import closing

from labd_drivers import discover
from labd_drivers.device import DeviceError
from labd_drivers.uvc.camera import UvcCamera
from labd_drivers.uvc.seam import Mode
from labd_drivers.uvc.v4l2 import V4l2Device, yuyv_to_bgr

NODE = "/dev/video0"
MODE = {"width": 320, "height": 180, "fps": 5, "format": "bgr"}


def saw(name, value):
    print("\nSAW", json.dumps({name: value}), flush=True)


def camera(**changes):
    settings = {"device": NODE, "exposure_locked": False, "gain": 77, "timeout_s": 20, **MODE, **changes}
    return UvcCamera("vivid", UvcCamera.Settings(**settings))


async def failure(awaitable):
    try:
        await awaitable
    except DeviceError as error:
        return f"{type(error).__name__}: {error}"
    return "no error"


async def frames_from(cam, after, count):
    frames = []
    while len(frames) < count:
        frames.append(await cam.read(frames[-1].at if frames else after))
    return frames


async def exposed_after(cam, moment):
    frame = await cam.read(moment)
    while frame.began < moment:
        frame = await cam.read(frame.at)
    return frame


def pixel(frame, x):
    start = 3 * (frame.width * (frame.height - 10) + x)
    return list(frame.data[start : start + 3])


def queue_after_a_pause():
    with closing(V4l2Device(NODE)) as device:
        device.start(Mode(**MODE))
        device.grab()  # Under emulation the first frame can take a second.
        time.sleep(2)
        return time.monotonic() - device.grab().stamp


async def main(panel):
    """`panel` is a second handle on the device, like another program's."""
    ids = {control.name: key for key, control in panel.controls().items()}
    saw("brightness_range", vars(panel.controls()[ids["Brightness"]]))
    saw("cameras", [[str(found.path), found.model] for found in discover.cameras()])
    saw("no_exposure", await failure(camera(exposure_locked=True).open()))
    saw("other_size", await failure(camera(width=330).open()))
    saw("no_jpeg", await failure(camera(format="jpeg").open()))
    saw("metadata_node", await failure(camera(device="/dev/video1").open()))
    saw("age_without_reader_s", queue_after_a_pause())

    panel.set(ids["Brightness"], 20)
    panel.set(ids["Gain, Automatic"], 1)
    cam = camera()
    saw("info", vars(await cam.open()))
    saw("locked", await cam.controls())
    saw("busy", await failure(camera().open()))
    frame = await cam.read(time.monotonic())
    saw("bars", [pixel(frame, x) for x in range(20, 320, 40)])

    time.sleep(2)
    panel.set(ids["Brightness"], 20)
    saw("white_once_dimmed", pixel(await exposed_after(cam, time.monotonic()), 20))
    saw("disturbed", await cam.controls())
    saw("white_once_locked", pixel(await exposed_after(cam, await cam.lock(15600)), 20))

    now = time.monotonic()
    saw("damaged_before", [frame.damaged for frame in await frames_from(cam, now, 3)])
    now = time.monotonic()
    panel.set(BUTTONS["error_flag"], 1)
    saw("damaged_after", [frame.damaged for frame in await frames_from(cam, now, 10)])

    panel.set(BUTTONS["disconnect"], 1)
    saw("unplugged", await failure(frames_from(cam, time.monotonic(), 10)))
    saw("controls_unplugged", await failure(cam.controls()))
    await cam.close()


# From the kernel's vivid-ctrls.c. Buttons have no value, so the driver does not list them.
BUTTONS = {"disconnect": 0x00F0F000 + 65, "error_flag": 0x00F0F000 + 66}

if __name__ == "__main__":
    yuyv_to_bgr(bytes(4), 2, 1)  # Loading OpenCV takes so long under emulation that a first frame would be overdue.
    with closing(V4l2Device(NODE)) as second_handle:
        asyncio.run(main(second_handle))
