import asyncio
import subprocess
import sys
import threading
import time

import pytest

from labd_drivers.device import DeviceError
from labd_drivers.feed import Feed, detached
from labd_drivers.sensor import Reading


def three_readings(stop):
    yield from (Reading(at - 1, at, 10 * at, "") for at in (1, 2, 3))
    stop.wait()


async def test_each_reader_gets_the_oldest_kept_sample_after_its_time():
    feed = Feed("sensor", three_readings, keep=2)
    assert [reading.at for reading in await asyncio.gather(feed.read(2, 30), feed.read(2.5, 30))] == [3, 3]
    assert (await feed.read(0, 30)).at == 2
    await feed.close()


async def test_an_old_sample_does_not_hide_silence():
    feed = Feed("sensor", three_readings, keep=5)
    await feed.read(2, 30)
    for after in (3, 0):
        with pytest.raises(DeviceError, match=r"nothing usable for 0\.1 s"):
            await feed.read(after, 0.1)
    await feed.close()


async def test_a_reader_that_dies_wakes_those_who_wait():
    def dying(stop):
        yield Reading(0, 1, 10, "")
        time.sleep(0.05)
        raise ZeroDivisionError

    feed = Feed("sensor", dying, keep=5)
    with pytest.raises(DeviceError, match="ZeroDivisionError"):
        await asyncio.wait_for(feed.read(1, 600), 30)
    await feed.close()


async def test_closing_wakes_those_who_wait():
    feed = Feed("sensor", three_readings, keep=5)
    waiting = asyncio.create_task(feed.read(3, 600))
    await asyncio.sleep(0.05)
    await feed.close()
    with pytest.raises(DeviceError, match="closed"):
        await asyncio.wait_for(waiting, 30)


HUNG = """
import asyncio, contextlib, time
from labd_drivers.feed import Feed, detached

async def main():
    with contextlib.suppress(TimeoutError):
        await detached(lambda: time.sleep(600), 0.01)
    await Feed("camera", lambda stop: time.sleep(600), keep=1).close()
    print("closed")

asyncio.run(main())
"""


def test_a_call_that_never_returns_holds_up_neither_close_nor_exit():
    assert subprocess.check_output([sys.executable, "-c", HUNG], text=True, timeout=60) == "closed\n"


async def test_a_cancellation_that_meets_the_end_of_a_call_is_not_lost():
    call_may_end = threading.Event()
    calling = asyncio.create_task(detached(call_may_end.wait, 30))
    await asyncio.sleep(0)
    call_may_end.set()
    time.sleep(0.2)  # The call ends meanwhile, and the loop has yet to hear of it.
    await asyncio.sleep(0)
    assert calling.cancel()
    with pytest.raises(asyncio.CancelledError):
        await calling
