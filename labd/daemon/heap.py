"""Keeps the collector's pauses short, and hands freed memory back."""

import asyncio
import ctypes
import gc
import sys

EVERY_S = 5


async def tend() -> None:
    """A full collection stops every thread, and takes a tenth of a second if it goes through the libraries' objects.

    Those last as long as the process, so they are set aside: at the start, and whenever more has been imported.
    """
    gc.freeze()
    modules, trim = len(sys.modules), ctypes.CDLL(None).malloc_trim
    while True:
        await asyncio.sleep(EVERY_S)
        if len(sys.modules) > modules:
            gc.collect()
            gc.freeze()
            modules = len(sys.modules)
        # glibc keeps, for each thread, the most that its frames ever took up at once.
        await asyncio.to_thread(trim, 0)
