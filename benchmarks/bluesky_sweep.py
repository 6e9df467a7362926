"""The sweep of `benchmarks.capture` as a Bluesky plan, with labd's drivers and stock ultralytics.

It runs with Bluesky on its path, which labd's own environment does not have.
"""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bluesky.plans
import cv2
from bluesky import RunEngine
from bluesky.run_engine import call_in_bluesky_event_loop
from ophyd_async.core import AsyncStatus

from labd.daemon.config import load
from labd.detectors import libraries
from labd_drivers.colors import PRESETS
from labd_drivers.light import LightState


class Lamp:
    name, parent = "lamp", None

    def __init__(self, light, level):
        self.light, self.level, self.color = light, level, None

    @AsyncStatus.wrap
    async def set(self, color):
        await self.light.set(LightState(None if self.color else self.level, PRESETS[color]))
        self.color = color
        # The shortest wait after which the light is sure to have arrived.
        await asyncio.sleep(self.light.settings.latency_s + self.light.settings.fade_s)

    def read(self):
        return {"color": {"value": self.color, "timestamp": time.time()}}

    def describe(self):
        return {"color": {"source": "lamp", "dtype": "string", "shape": []}}


class Cameras:
    name, parent = "cameras", None

    def __init__(self, devices, frames, folder, score):
        self.devices, self.frames, self.folder, self.score = devices, frames, folder, score

    async def _film(self, camera, lit):
        taken, after = [], lit
        while len(taken) < self.frames:
            frame = await camera.read(after)
            after = frame.at
            taken += [frame] if frame.began >= lit else []
        files = [self.folder / f"{camera.name}-{frame.at}.jpg" for frame in taken]
        for file, frame in zip(files, taken, strict=True):
            file.write_bytes(frame.data)
        return files

    @AsyncStatus.wrap
    async def trigger(self):
        lit = time.monotonic()
        filmed = await asyncio.gather(*(self._film(camera, lit) for camera in self.devices.cameras.values()))
        self.lux = (await self.devices.sensor.read(lit + 0.5)).lux
        await self.score([file for files in filmed for file in files])

    def read(self):
        return {"lux": {"value": self.lux, "timestamp": time.time()}}

    def describe(self):
        return {"lux": {"source": "sensor", "dtype": "number", "shape": []}}


def main(settings, weights, folder, level, frames, overlapped):
    folder = Path(folder)
    libraries.confine(folder / "cache")
    from ultralytics import YOLO

    model, devices, engine = YOLO(weights), load(Path(settings)).devices, RunEngine()
    scorer, scoring = ThreadPoolExecutor(1), []
    scorer.submit(model.predict, cv2.imread(str(next(folder.parent.glob("warm*.jpg")))), verbose=False).result()

    def predict(files):
        boxes = {
            file.name: model.predict(cv2.imread(file), conf=0.01, verbose=False)[0].boxes.data.tolist()
            for file in files
        }
        with (folder / "boxes.jsonl").open("a") as record:
            print(json.dumps(boxes), file=record)

    async def score(files):
        scoring.append(scorer.submit(predict, files))
        if overlapped != "True":
            await asyncio.wrap_future(scoring[-1])

    began = time.perf_counter()
    call_in_bluesky_event_loop(devices.open(list(devices.every)))
    lamp, cameras = Lamp(devices.lights["lamp"], float(level)), Cameras(devices, int(frames), folder, score)
    with (folder / "documents.jsonl").open("w") as documents:
        engine(
            bluesky.plans.list_scan([cameras], lamp, list(PRESETS)), lambda *document: print(document, file=documents)
        )
    for each in scoring:
        each.result()
    print(time.perf_counter() - began)
    call_in_bluesky_event_loop(lamp.light.set(LightState(0)))
    call_in_bluesky_event_loop(devices.close())
