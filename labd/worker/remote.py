"""What runs in a Dask worker: it keeps the files that the daemon sends, and calls a task's function on them."""

import os
import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from distributed import get_worker

from labd.core.build import BUILD_ID
from labd.core.scoring import Folders
from labd.worker.calling import outcome_of

IDLE_S = 900
"""How long a video or a model stays after its last use."""
_lock = threading.Lock()
_users = Counter[str]()
_last_used: dict[str, float] = {}


@dataclass(frozen=True, repr=False)
class Task:
    version: str
    message: bytes
    enclosed: dict[str, bytes]
    large: list[str]
    deadline_s: float


@dataclass(frozen=True)
class Lacking:
    worker: str
    names: list[str]


def call(task: Task) -> bytes | Lacking:
    if task.version != BUILD_ID:
        raise RuntimeError(f"a worker has labd {BUILD_ID}, and the daemon {task.version}")
    # A thread cannot be killed. Dask's nanny starts another process, and its scheduler moves the other tasks.
    watchdog = threading.Timer(task.deadline_s, os._exit, [1])
    watchdog.daemon = True
    with _using(task):
        if names := lacking(task.large):
            return Lacking(get_worker().address, names)
        watchdog.start()
        try:
            return outcome_of(task.message)
        finally:
            watchdog.cancel()


def place(name: str) -> Path:
    """Dask deletes a worker's folder with the worker. Converted models are slow to make, so they lie beside it."""
    own, (top, _, rest) = Path(get_worker().local_directory), name.partition("/")
    if top == "cache":
        return Path(os.environ.get("LABD_CACHE") or own.parent / "labd-cache").expanduser().absolute() / rest
    return own / "labd" / name


def folders(models: str) -> Folders:
    return Folders(place(models), place("cache"))


def lacking(names: list[str]) -> list[str]:
    return [name for name in names if not place(name).exists()]


def append(draft: str, piece: bytes) -> None:
    with _made(f"drafts/{draft}").open("ab") as file:
        file.write(piece)
    with _lock:
        _last_used[f"drafts/{draft}"] = time.monotonic()


def keep(draft: str, name: str) -> None:
    (source := _made(f"drafts/{draft}")).touch()
    # By way of a name in the same folder, since the cache may be on another disk, where a move is not atomic.
    Path(shutil.move(source, _made(name).with_name(f".{draft}"))).replace(place(name))
    with _lock:
        _last_used[name] = time.monotonic()


def _made(name: str) -> Path:
    (path := place(name)).parent.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def _using(task: Task) -> Iterator[None]:
    """A file always has the same path, since decoded pictures and open videos are remembered by theirs."""
    names = [*task.enclosed, *task.large]
    with _lock:
        _users.update(names)
    try:
        with _lock:
            for name in lacking(list(task.enclosed)):
                _made("drafts/enclosed").write_bytes(task.enclosed[name])
                place("drafts/enclosed").replace(_made(name))
        yield
    finally:
        with _lock:
            _users.subtract(names)
            _last_used.update(dict.fromkeys(task.large, time.monotonic()))
            idle = [name for name, at in _last_used.items() if time.monotonic() - at > IDLE_S]
            for name in {*idle, *(name for name in task.enclosed if name not in _last_used)}:
                if not _users[name]:
                    del _users[name]
                    _last_used.pop(name, None)
                    if not name.startswith("cache/"):
                        place(name).unlink(missing_ok=True)
