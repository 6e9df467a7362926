"""Bare clients that do nothing to protect themselves from the bench's vices."""

import asyncio
import hashlib
import json
import time
from contextlib import asynccontextmanager, closing, contextmanager

import aiocoap
import cv2
import numpy as np

from labd.sim.link import SimVideoDevice
from labd_drivers.uvc.seam import Mode

AUTO_EXPOSURE, EXPOSURE, AUTO_WHITE, GAIN = 0x009A0901, 0x009A0902, 0x0098090C, 0x00980913
AUTO_FOCUS, FOCUS = 0x009A090C, 0x009A090A


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


class Coap:
    def __init__(self, context, bench):
        self.context, self.bench = context, bench
        self.lamp = bench.table["lights"]["lamp"]

    def request(self, method, path, body=None, **options):
        payload = b"" if body is None else json.dumps(body).encode()
        uri = f"coaps://{self.lamp['host']}/{path}"
        return self.context.request(aiocoap.Message(code=aiocoap.Code[method], uri=uri, payload=payload, **options))

    async def send(self, method, path, body=None, timeout_s=10):
        # Kept, because aiocoap holds its session weakly.
        self.last = await asyncio.wait_for(self.request(method, path, body).response, timeout_s)
        return self.last

    async def set(self, values, bulb=65537):
        """Returns the true state once the bulb has had all the time that it can need."""
        assert (await self.send("PUT", f"15001/{bulb}", {"3311": [values]})).code == aiocoap.CHANGED
        await asyncio.sleep(self.lamp["latency_s"] + self.lamp["switch_on_s"] + self.lamp["fade_s"])
        return self.bench.control.state()

    async def record(self):
        return json.loads((await self.send("GET", "15001/65537")).payload)


@asynccontextmanager
async def coap(bench, identity=None, key=None):
    saved = json.loads((bench.folder / "tradfri.json").read_text())
    secret = {"psk": (key or saved["psk"]).encode(), "client-identity": (identity or saved["identity"]).encode()}
    context = await aiocoap.Context.create_client_context(transports=["tinydtls"])
    context.client_credentials.load_from_dict({"coaps://*": {"dtls": secret}})
    try:
        yield Coap(context, bench)
    finally:
        await context.shutdown()


def address(bench, name="lifecam"):
    return bench.table["cameras"][name]["device"].removeprefix("sim:")


def lock(device, exposure):
    for control, value in ((AUTO_EXPOSURE, 3), (AUTO_EXPOSURE, 1), (EXPOSURE, exposure), (AUTO_WHITE, 0)):
        device.set(control, value)


@contextmanager
def streaming(bench, name="lifecam", locked=True):
    table = bench.table["cameras"][name]
    with closing(SimVideoDevice(address(bench, name))) as device:
        device.start(Mode(table["width"], table["height"], table["fps"], "jpeg"))
        if locked:
            lock(device, table["exposure_us"] // 100)
        yield device


def fresh(device, after_s=0.15):
    """The first frame that is stamped this long from now."""
    after = time.monotonic() + after_s
    while (buffer := device.grab()).stamp < after:
        pass
    return buffer


def pixels(buffer):
    return cv2.imdecode(np.frombuffer(buffer.data, np.uint8), cv2.IMREAD_COLOR).astype(float)


def logged(bench, buffer):
    frames = bench.truth().by_sha256()[hashlib.sha256(buffer.data).hexdigest()]
    return next(frame for frame in frames if frame.stamp == buffer.stamp)
