"""Runs tasks in a worker process that can be killed, and starts another when it is gone; or on a cluster."""

import asyncio
import itertools
import os
import pickle
import socket
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import psutil
import structlog

from labd.core.errors import LabdError
from labd.daemon import packing
from labd.imaging.threads import FILES_AT_ONCE
from labd.store.files import Files
from labd.worker.__main__ import HEADER

if TYPE_CHECKING:
    from labd.daemon.cluster import Cluster

_SECRETS = {"LABD_TOKEN", "LABD_DATABASE", "LABD_S3_SECRET_KEY"}
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20)}
"""Or glibc hands each decoded frame back to the kernel, and faulting it in again can cost half as much as decoding."""
STOP_S = 2
ABANDON_GRACE_S = 10
"""How long a task whose caller has gone may go on, before its worker is replaced."""
log = structlog.get_logger("labd")


class WorkerLostError(LabdError):
    status = 503


class _Worker:
    def __init__(self, process: asyncio.subprocess.Process, reader: asyncio.StreamReader, writer: asyncio.StreamWriter):
        self.process, self.writer = process, writer
        self.waiting: dict[int, asyncio.Future[Any]] = {}
        self.is_retired = False
        """It takes no new task, and is stopped when no caller waits for it any more."""
        self._cpu_s = 0.0
        self._busy_at = time.monotonic()
        self._relaying = asyncio.create_task(self._relay())
        self.listening = asyncio.create_task(self._listen(reader))

    async def _relay(self) -> None:
        """Libraries print; the log stays one JSON object to a line."""
        while self.process.stdout and (line := await self.process.stdout.readline()):
            if b"extraneous bytes" not in line:  # libjpeg says so of every frame from some healthy webcams.
                log.warning(line.decode(errors="replace").rstrip(), source="worker")

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                number, length = HEADER.unpack(await reader.readexactly(HEADER.size))
                self._deliver(number, pickle.loads(await reader.readexactly(length)))
        self.writer.close()
        code = await self.process.wait()
        for number in list(self.waiting):
            self._deliver(number, WorkerLostError(f"the worker process ended with status {code}"))

    def _deliver(self, number: int, outcome: object) -> None:
        if (future := self.waiting.pop(number, None)) and not future.done():
            future.set_result(outcome)

    def get_idle_s(self) -> float:
        """Return the time since a call of this method last found that the process had used the CPU."""
        with suppress(psutil.NoSuchProcess):
            cpu_s = sum(psutil.Process(self.process.pid).cpu_times()[:2])
            if cpu_s != self._cpu_s:
                self._cpu_s = cpu_s
                self._busy_at = time.monotonic()
        return time.monotonic() - self._busy_at

    async def retire(self, number: int, grace_s: float) -> None:
        """End the abandoned task `number`. A thread cannot be killed, so the process is, after its other tasks."""
        await asyncio.sleep(grace_s)
        if number not in self.waiting and not self.is_retired:
            return
        self.is_retired = True
        while not all(future.done() for future in self.waiting.values()):
            await asyncio.sleep(0.1)
        await self.stop()

    async def stop(self) -> None:
        """Asks, by hanging up; then kills."""
        self.writer.close()
        await asyncio.wait([self.listening], timeout=STOP_S)
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.listening


class Executor:
    def __init__(self, files: Files, cluster: Cluster | None = None, silence_s: float = 60) -> None:
        """A worker that has a task and uses no CPU for `silence_s` counts as hung."""
        self._files, self.cluster = files, cluster
        self._silence_s = silence_s
        self._retiring: dict[asyncio.Task[None], _Worker] = {}
        self._worker: _Worker | None = None
        self._starting = asyncio.Lock()
        self._numbers = itertools.count()

    @property
    def width(self) -> int:
        """How many calls of `spread` keep it busy. The local worker shares each among all its cores."""
        return self.cluster.width if self.cluster else 2 + FILES_AT_ONCE // 16

    @property
    def fewest_frames(self) -> int:
        """In each of those calls."""
        return 2 if self.cluster else max(2, -(-2 * FILES_AT_ONCE // self.width))

    async def run(self, function: str, *arguments: object, deadline_s: float, files_optional: bool = False) -> Any:
        """On this machine. `function` is `module:name`. The arguments and the result are plain data.

        With `files_optional`, it does without the stored files that are out of reach.
        """
        message, needs = await asyncio.to_thread(packing.survey, (function, arguments), self._files.folder)
        async with self._files.at_hand(needs.hashes, files_optional):
            return _result(await self._run_here(message, deadline_s))

    async def spread(self, function: str, *arguments: object, deadline_s: float) -> Any:
        """As `run`, but on the cluster if there is one: for the many alike tasks that make up a run."""
        if not self.cluster:
            return await self.run(function, *arguments, deadline_s=deadline_s)
        _, needs = await asyncio.to_thread(packing.survey, arguments, self._files.folder)
        async with self._files.at_hand(needs.hashes):
            return _result(await self.cluster.run(function, arguments, needs, deadline_s))

    async def close(self) -> None:
        workers = {*self._retiring.values(), *filter(None, [self._worker])}
        for task in list(self._retiring):
            task.cancel()
        await asyncio.gather(*(worker.stop() for worker in workers))
        if self.cluster:
            await self.cluster.close()

    async def _run_here(self, message: bytes, deadline_s: float) -> object:
        worker, number = await self._alive(), next(self._numbers)
        future = worker.waiting[number] = asyncio.get_running_loop().create_future()
        worker.writer.write(HEADER.pack(number, len(message)) + message)
        sent_at = time.monotonic()
        grace_s = ABANDON_GRACE_S
        try:
            while not (await asyncio.wait([future], timeout=min(1, deadline_s)))[0]:
                elapsed_s = time.monotonic() - sent_at
                if min(worker.get_idle_s(), elapsed_s) > self._silence_s:
                    await worker.stop()
                    raise WorkerLostError(f"the worker process did nothing for {self._silence_s:g} s, and was stopped")
                if elapsed_s >= deadline_s:
                    worker.is_retired = True
                    grace_s = 0
                    raise WorkerLostError(f"the worker process gave no answer in {deadline_s:.0f} s")
            return future.result()
        finally:
            if future.cancel():
                task = asyncio.create_task(worker.retire(number, grace_s))
                self._retiring[task] = worker
                task.add_done_callback(self._retiring.pop)

    async def _alive(self) -> _Worker:
        async with self._starting:
            if self._worker is None or self._worker.is_retired or self._worker.writer.is_closing():
                ours, theirs = socket.socketpair()
                with theirs:
                    process = await asyncio.create_subprocess_exec(
                        *(sys.executable, "-P", "-m", "labd.worker", str(theirs.fileno())),
                        stdin=asyncio.subprocess.DEVNULL,
                        stdout=asyncio.subprocess.PIPE,
                        stderr=asyncio.subprocess.STDOUT,
                        limit=2**24,
                        pass_fds=[theirs.fileno()],
                        env=_KEEP_MEMORY | {name: value for name, value in os.environ.items() if name not in _SECRETS},
                        process_group=0,  # Ctrl-C is for the daemon, which then stops the worker itself.
                    )
                self._worker = _Worker(process, *await asyncio.open_connection(sock=ours))
            return self._worker


def _result(outcome: object) -> Any:
    if isinstance(outcome, LabdError):
        raise outcome
    return outcome
