"""Measures the bench's own CPU time during a sweep: `python -m benchmarks.bench_load`."""

import asyncio
import itertools
import os
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from labd_drivers.colors import PRESETS
from labd_drivers.light import LightState
from labd_drivers.lux.sketch import SketchSensor
from labd_drivers.tradfri import TradfriLight
from labd_drivers.uvc.camera import UvcCamera
from tests.bench import run_bench


def cpu_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def opened(stack, driver, bench, section, name):
    table = {key: value for key, value in bench.table[section][name].items() if key != "driver"}
    device = driver(name, driver.Settings.model_validate(table, context={"folder": bench.folder}))
    stack.push_async_callback(device.close)
    await device.open()
    return device


async def measure(bench, states, seconds):
    """The share of a core that the bench takes with a new light every 2 s / speed, and each camera's frame rate."""
    async with AsyncExitStack() as stack:
        lamp = await opened(stack, TradfriLight, bench, "lights", "lamp")
        await opened(stack, SketchSensor, bench, "sensors", "lux")
        for name in bench.table["cameras"]:
            await opened(stack, UvcCamera, bench, "cameras", name)
        start, used = time.monotonic(), cpu_s(bench.process.pid)
        while time.monotonic() < start + seconds:
            await asyncio.gather(lamp.set(next(states)), asyncio.sleep(2 / bench.table["speed"]))
        elapsed = time.monotonic() - start
        share = (cpu_s(bench.process.pid) - used) / elapsed
        frames = sum(start < frame.stamp <= start + elapsed for frame in bench.truth().frames)
    return share, frames / elapsed / len(bench.table["cameras"])


def main():
    for title, speed, small, levels in (
        ("full size, a new colour", 1, False, [None]),
        ("full size, a new level and colour", 1, False, [40, 90, 65]),
        ("small at speed 10, a new level and colour", 10, True, [40, 90, 65]),
    ):
        states = map(LightState, itertools.cycle(levels), itertools.cycle(PRESETS.values()))
        with tempfile.TemporaryDirectory() as folder, run_bench(folder, speed, small) as bench:
            share, fps = asyncio.run(measure(bench, states, 20))
        print(f"{title}: {share:.0%} of a core, {fps:.1f} fps")


if __name__ == "__main__":
    main()
