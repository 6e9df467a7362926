"""Builds a driver from the settings that a virtual bench wrote."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from labd_drivers import registry


def build(bench, group, name, **changes):
    table = bench.table[group][name] | changes
    driver = registry.driver(group, table.pop("driver"))
    return driver(name, driver.Settings.model_validate(table, context={"folder": bench.folder}))


@asynccontextmanager
async def opened(bench, group, name, **changes):
    device = build(bench, group, name, **changes)
    try:
        await device.open()
        yield device
    finally:
        await device.close()
        bench.control.heal()


async def first(device, wanted, after=0):
    """The first sample that is `wanted`."""
    async with asyncio.timeout(30):
        while not wanted(sample := await device.read(after)):
            after = sample.at
    return sample


async def made_after(device, moment):
    return await first(device, lambda sample: sample.began >= moment)


async def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.02)


async def shows(bench, level, xy):
    def arrived():
        state = bench.control.state()
        return state.level == pytest.approx(level, abs=0.2) and state.color == pytest.approx(xy, abs=0.001)

    await until(arrived)
