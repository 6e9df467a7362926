"""Runs tasks on a Dask cluster whose workers share no disk with the daemon. Importing this needs the extra `dask`."""

import asyncio
import hashlib
import logging
import pickle
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import dask
import distributed

from labd.core.build import BUILD_ID
from labd.core.scoring import Folders, Identity
from labd.daemon import packing
from labd.daemon.executor import WorkerLostError
from labd.store.files import Files, OutOfReachError
from labd.worker import remote

CONNECT_S = 5
LOOK_S = 1
MOST_TASKS = 128
SMALL_BYTES = 4 * 2**20
"""Files up to this size travel with their task. A larger one is sent once to each worker that needs it."""
ENCLOSED_BYTES = 128 * 2**20
PIECE_BYTES = 16 * 2**20
MOST_SENDINGS = 32


class Cluster:
    def __init__(self, address: str, files: Files, folders: Folders) -> None:
        self.address, self._files, self._folders = address, files, folders
        self.workers: dict[str, int] = {}
        """The threads of each, when last seen."""
        self._client: Any = None
        self._looked_at = -float(LOOK_S)
        self._looking, self._sending = threading.Lock(), defaultdict[str, threading.Lock](threading.Lock)
        # Dask's client has a thread and a loop of its own, so no frame is copied on the loop that captures.
        self._threads = ThreadPoolExecutor(2 * MOST_TASKS, "cluster")
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
        for name in ("distributed", "tornado"):  # They log, with tracebacks, what is raised here in a line.
            logging.getLogger(name).handlers = [logging.NullHandler()]
            logging.getLogger(name).propagate = False

    @property
    def width(self) -> int:
        """A task for each thread, and another on its way to it."""
        return max(2, min(2 * sum(self.workers.values()), MOST_TASKS))

    async def run(self, function: str, arguments: tuple[object, ...], needs: packing.Needs, deadline_s: float) -> Any:
        """The stored files must be at hand. A task's own error is returned, as by the local worker."""
        unwanted = threading.Event()
        try:
            return await self._in_thread(self._run, function, arguments, needs, deadline_s, unwanted)
        finally:
            unwanted.set()

    async def count_workers(self) -> int:
        await self._in_thread(self._look)
        return len(self.workers)

    async def close(self) -> None:
        await self._in_thread(self._hang_up)

    async def _in_thread(self, work: Callable[..., Any], *arguments: object) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def _run(
        self, function: str, arguments: object, needs: packing.Needs, deadline_s: float, unwanted: threading.Event
    ) -> Any:
        if not (client := self._look()):
            raise OutOfReachError(f"the Dask scheduler at {self.address} does not answer")
        if not self.workers:
            raise OutOfReachError(f"the Dask scheduler at {self.address} has no workers")
        task, large = self._pack(function, arguments, needs, deadline_s)
        until, placed = time.monotonic() + deadline_s, dict[str, Any]()

        def call(work: Callable[..., Any], *given: object, only_on: str | None = None, **options: Any) -> Any:
            if unwanted.is_set():
                raise CancelledError
            options |= {"workers": [only_on], "priority": 10} if only_on else {}
            future = client.submit(work, *given, key=f"labd-{uuid.uuid4().hex}", **options)
            try:
                return self._wait(client, future, until, unwanted, only_on)
            finally:
                future.release()

        try:
            for _ in range(MOST_SENDINGS):
                if not isinstance(outcome := call(remote.call, task, **placed), remote.Lacking):
                    return pickle.loads(outcome)
                placed = {"workers": [outcome.worker], "allow_other_workers": True}
                with self._sending[outcome.worker], suppress(_LeftError):
                    for name in outcome.names:
                        _send(partial(call, only_on=outcome.worker), name, large[name])
                until = time.monotonic() + deadline_s
        except TimeoutError:
            raise WorkerLostError(f"the cluster gave no answer in {deadline_s:.0f} s") from None
        except distributed.KilledWorker:
            raise WorkerLostError("a task ended one of the cluster's workers after another") from None
        except CancelledError, distributed.client.ClosedClientError:
            raise WorkerLostError(f"the Dask scheduler at {self.address} was lost") from None
        except WorkerLostError:
            raise
        except Exception as error:  # Dask passes on whatever went wrong around a task, such as a full disk.
            raise OutOfReachError(
                f"the cluster at {self.address} cannot run labd's tasks ({type(error).__name__}: {error}); "
                "its scheduler and workers all need this version of labd"
            ) from None
        raise OutOfReachError("the cluster's workers keep leaving, or losing the files that they are sent")

    def _pack(
        self, function: str, arguments: object, needs: packing.Needs, deadline_s: float
    ) -> tuple[remote.Task, dict[str, Path]]:
        """Returns also the files that do not travel with it, by their names on a worker."""
        models, large = _weights(needs.detectors, self._folders)
        enclosed, room = {}, ENCLOSED_BYTES
        for path in filter(Path.exists, map(self._files.path, needs.hashes)):
            if (size := path.stat().st_size) <= min(SMALL_BYTES, room):
                enclosed[f"files/{path.name}"], room = path.read_bytes(), room - size
            else:
                large[f"files/{path.name}"] = path

        def moved(part: Any) -> Any:
            if packing.is_stored(part, self._files.folder):
                return remote.place, (f"files/{part.name}",)
            return (remote.folders, (models,)) if isinstance(part, Folders) else NotImplemented

        message = packing.dumps((function, arguments), moved)
        return remote.Task(BUILD_ID, message, enclosed, list(large), deadline_s), large

    def _wait(self, client: Any, future: Any, until: float, unwanted: threading.Event, only_on: str | None) -> Any:
        """Dask itself gives a lost worker's tasks to the others."""
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(0.25):
            if unwanted.is_set() or self._look() is not client:
                raise CancelledError
            if not self.workers:
                raise WorkerLostError("the cluster's last worker was lost")
            if time.monotonic() > until:
                raise TimeoutError
            if only_on and only_on not in self.workers:
                raise _LeftError
        return future.result(timeout=60)

    def _look(self) -> Any:
        """The client, or None if the scheduler does not answer."""
        with self._looking:
            if time.monotonic() - self._looked_at >= LOOK_S:
                try:
                    self._client = self._client or distributed.Client(  # type: ignore[no-untyped-call]
                        self.address, timeout=CONNECT_S, set_as_default=False, name="labd"
                    )
                    self.workers = self._client.nthreads(callback_timeout=2 * CONNECT_S)
                except Exception:  # A client whose connection has gone raises errors of several kinds.
                    self._hang_up()
                self._looked_at = time.monotonic()
            return self._client

    def _hang_up(self) -> None:
        client, self._client, self.workers = self._client, None, {}
        if client:
            with suppress(OSError):
                client.close(timeout=1)


class _LeftError(Exception):
    """The one worker that could take a task has gone."""


def _send(call: Callable[..., Any], name: str, path: Path) -> None:
    """Through the scheduler, which is all that the daemon need reach."""
    if not call(remote.lacking, [name]):  # Another task has just sent it.
        return
    draft = uuid.uuid4().hex
    with path.open("rb") as file:
        while piece := file.read(PIECE_BYTES):
            call(remote.append, draft, piece)
    call(remote.keep, draft, name)


def _weights(detectors: list[Identity], folders: Folders) -> tuple[str, dict[str, Path]]:
    """A name for the workers' models folder that changes with its files; and the files, by their names there."""
    own: list[Path] = []
    found: dict[str, Path] = {}
    for identity in detectors:
        if identity.revision and identity.model.startswith("hf:"):
            copy = folders.cache / "huggingface" / identity.model.removeprefix("hf:") / identity.revision
            found |= {f"cache/{file.relative_to(folders.cache)}": file for file in copy.glob("*") if file.is_file()}
        else:
            stems = {identity.model, Path(identity.model).stem, identity.model.partition(":")[2]}
            own += (file for file in folders.models.glob("*") if {file.name, file.stem} & stems and file.is_file())
    stamps = sorted((str(file), file.stat().st_size, file.stat().st_ctime_ns) for file in own)
    models = f"models/{hashlib.sha256(repr(stamps).encode()).hexdigest()[:32]}"
    return models, found | {f"{models}/{file.name}": file for file in own}
