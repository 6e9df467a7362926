"""Keeps an executor busy with several batches, and hands their results on in order."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from typing import Any

AHEAD = 4
"""How many widths of finished batches may wait for a slow one before them."""


async def overlapped[T](
    following: Callable[[], Awaitable[Coroutine[Any, Any, T] | None]], width: Callable[[], int]
) -> AsyncGenerator[T]:
    """Ends when `following` has no more work and none is under way. Close it, so that a failure cancels the rest."""
    flying: deque[asyncio.Task[T]] = deque()

    def unfinished() -> list[asyncio.Task[T]]:
        return [task for task in flying if not task.done()]

    def has_room() -> bool:
        failed = any(task.done() and task.exception() for task in flying)
        return not failed and len(unfinished()) < width() and len(flying) < AHEAD * width()

    try:
        while True:
            while has_room() and (work := await following()):
                flying.append(asyncio.create_task(work))
            if not flying:
                return
            if flying[0].done():
                yield flying.popleft().result()
            else:
                await asyncio.wait(unfinished(), return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in flying:
            task.cancel()
        await asyncio.gather(*flying, return_exceptions=True)
