import asyncio
from contextlib import aclosing

import pytest

from labd.daemon.overlap import overlapped


async def test_a_slow_batch_keeps_its_place_without_idling_the_others():
    numbers, running, most, release = iter(range(10)), set(), [], asyncio.Event()

    async def work(number):
        running.add(number)
        most.append(len(running))
        if number == 9:
            release.set()
        await (release.wait() if number == 0 else asyncio.sleep(0))
        running.remove(number)
        return number

    async def following():
        return None if (number := next(numbers, None)) is None else work(number)

    async with asyncio.timeout(30):
        assert [number async for number in overlapped(following, lambda: 3)] == list(range(10))
    assert max(most) == 3


async def test_a_failure_cancels_the_batches_behind_it():
    never = asyncio.get_running_loop().create_future()

    async def fail():
        await asyncio.sleep(0)
        raise ValueError

    waiting = [asyncio.wait_for(never, None), fail()]

    async def following():
        return waiting.pop() if waiting else None

    with pytest.raises(ValueError):
        async with aclosing(overlapped(following, lambda: 2)) as batches:
            await anext(batches)
    assert never.cancelled()
