"""Frames and assets on disk, each named by its SHA-256."""

import asyncio
import hashlib
import os
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

from labd.core.errors import ConflictError, LabdError, NotFoundError
from labd.core.hashing import hash_file
from labd.core.places import file_path
from labd.core.scoring import Recipe, Source
from labd.store.marks import Marks

BUCKET_STAMP = "bucket"
_WAITING = ThreadPoolExecutor(16, "fetch")
"""Not the event loop's own threads, which capture needs, and which a silent server would use up."""


class OutOfReachError(LabdError):
    """The bucket, another rig's daemon or the cluster is away. It may come back, so nothing fails for good."""

    status = 503


class Files:
    def __init__(self, folder: Path, rig: str = "", has_bucket: bool = False) -> None:
        self.folder, self.rig, self.has_bucket = folder, rig, has_bucket
        self.incoming = folder / "incoming"
        self.guard = threading.RLock()
        """Held from storing a file until its row commits, and while deleting, since an unnamed file looks unused.

        It need reach no further than this process, since no other deletes from this folder.
        """
        self.fresh = Marks(folder / "fresh")
        """Stored, and not yet seen in the database."""
        self.spool = Marks(folder / "spool")
        """Not yet in the bucket."""
        self.borrowed = Marks(folder / "borrowed")
        """Without a bucket: copies of what another rig holds."""
        self.fetch: Callable[[list[str]], None] = lambda hashes: None
        """Brings files here from wherever else they are, and leaves out those that are nowhere."""
        self.copied_bytes = 0
        """Of the files that can be fetched again. Deleting leaves it too high, until they are next counted."""
        self._pins = Counter[str]()
        self._pinning = threading.Lock()
        self._allocation_lock = threading.Lock()

    def prepare(self) -> None:
        """Makes the folders, and clears what a crash left half written."""
        shutil.rmtree(self.incoming, ignore_errors=True)
        self.incoming.mkdir(parents=True)
        for number in range(256):
            (self.folder / f"{number:02x}").mkdir(exist_ok=True)
        for marks in (self.fresh, self.spool, self.borrowed):
            marks.load()
        _sync(self.folder)

    def claim(self, database: str, bucket: str | None, take_over: bool = False) -> None:
        """Ties the folder to a database's id, since another would prune, evict or delete files that it does not name.

        `bucket` is the place that the files go to. Whatever is here is spooled for a new one.
        """
        if (owner := self._stamped("database")) != database:
            if owner and not take_over and any(self.every()):
                raise ConflictError(
                    f"the files in {self.folder} belong to another database; check `database` and LABD_DATABASE. "
                    "To change to this one, `labd restore` a backup into it, or else set `data` to a new folder"
                )
            self.fresh.remove(self.fresh.oldest())
            _sync(self.fresh.folder)
            self._stamp("database", database)
        if self._stamped(BUCKET_STAMP) != bucket:
            self.spool_up([path.name for path in self.every()] if bucket else [])
            self._stamp(BUCKET_STAMP, bucket or "")

    def get_claimed_bucket(self, database_id: str) -> str | None:
        """Return the bucket of the last `claim`, if that was made for `database_id`."""
        return self._stamped(BUCKET_STAMP) if self._stamped("database") == database_id else None

    def _stamped(self, name: str) -> str | None:
        return ((self.folder / name).read_text() or None) if (self.folder / name).exists() else None

    def _stamp(self, name: str, text: str) -> None:
        (draft := self.incoming / name).write_text(text)
        _sync(draft)
        draft.replace(self.folder / name)
        _sync(self.folder)

    def path(self, sha256: str) -> Path:
        """Where the file is whenever it is `at_hand`."""
        return file_path(self.folder, sha256)

    def every(self) -> Iterator[Path]:
        return self.folder.glob("??/*")

    def read(self, sha256: str) -> bytes:
        with self.here(sha256) as path:
            return path.read_bytes()

    @contextmanager
    def here(self, sha256: str) -> Iterator[Path]:
        with self.pinned([sha256]) as lacking:
            if lacking:
                self.fetch(lacking)
            if not self.path(sha256).is_file():
                raise lost(sha256)
            yield self.path(sha256)

    @asynccontextmanager
    async def at_hand(self, hashes: Collection[str], optional: bool = False) -> AsyncIterator[None]:
        """Has the files at their paths for so long, but for those that are lost; or if `optional`, out of reach."""
        with self.pinned(hashes) as lacking:
            if lacking:
                with suppress(*[OutOfReachError] * optional):
                    await asyncio.get_running_loop().run_in_executor(_WAITING, self.fetch, lacking)
            yield

    @contextmanager
    def pinned(self, hashes: Collection[str]) -> Iterator[list[str]]:
        """Keeps `evict` off them, and gives those that are not here."""
        with self._pinning:
            self._pins.update(hashes)
        try:
            yield [sha256 for sha256 in hashes if not self.path(sha256).exists()]
        finally:
            with self._pinning:
                self._pins -= Counter(hashes)

    def source(self, frame: Mapping[Any, Any]) -> Source:
        if recipe := frame["recipe"]:
            recipe = Recipe(**recipe | {"files": {role: self.path(own) for role, own in recipe["files"].items()}})
        width = frame["width"] if frame["resized"] else None
        return Source(self.path(frame["sha256"]), frame["position"], width, recipe)

    def put(self, contents: Iterable[bytes]) -> list[str]:
        """Returns once all are safely on disk."""
        written = []
        try:
            for data in contents:
                with tempfile.NamedTemporaryFile(dir=self.incoming, delete=False) as file:
                    written.append((Path(file.name), hashlib.sha256(data).hexdigest()))
                    file.write(data)
            self.adopt(written)
        finally:
            for path, _ in written:
                path.unlink(missing_ok=True)
        return [sha256 for _, sha256 in written]

    def adopt(self, written: list[tuple[Path, str]]) -> None:
        """Moves files in from `incoming`. Each stage covers them all, so that the disk can merge their syncs."""
        self.fresh.add(sha256 for _, sha256 in written)
        for path, _ in written:
            path.chmod(0o644)
        for path, _ in written:
            _sync(path)
        for path, sha256 in written:
            with self._pinning:
                self.borrowed.remove([sha256])
                path.replace(self.path(sha256))
        for folder in {self.fresh.folder, *(self.path(sha256).parent for _, sha256 in written)}:
            _sync(folder)

    def put_copy(self, sha256: str, chunks: Iterable[bytes]) -> bool:
        """Of a file that is kept elsewhere. False if these are not its bytes."""
        with tempfile.TemporaryDirectory(dir=self.incoming) as scratch:
            with (draft := Path(scratch, sha256)).open("wb") as file:
                file.writelines(chunks)
            if hash_file(draft) != sha256:
                return False
            _sync(draft)
            with self._pinning:  # Not `guard`, whose holder may be waiting for the caller's transaction.
                if not self.path(sha256).exists():
                    self.borrowed.add([] if self.has_bucket else [sha256])
                    self.copied_bytes += draft.stat().st_size
                    draft.replace(self.path(sha256))
        return True

    def spool_up(self, hashes: Collection[str]) -> None:
        if self.has_bucket and hashes:
            self.spool.add(hashes)
            _sync(self.spool.folder)

    def is_copy(self, sha256: str) -> bool:
        if self.has_bucket:
            return sha256 not in self.fresh and sha256 not in self.spool
        return sha256 in self.borrowed

    def evict(self, sha256: str) -> bool:
        """Deletes a copy, unless something is reading it."""
        with self.guard, self._pinning:
            if free := self.is_copy(sha256) and not self._pins[sha256]:
                self.unlink([sha256])
            return free

    def unlink(self, hashes: Collection[str]) -> None:
        for sha256 in hashes:
            self.path(sha256).unlink(missing_ok=True)
        for marks in (self.fresh, self.spool, self.borrowed):
            marks.remove(hashes)

    def allocate(self, descriptor: int, size_bytes: int, min_free_bytes: float) -> bool:
        """Reserve `size_bytes` for an open file. Return False if less than `min_free_bytes` would remain free.

        The reservation is made in the file system, so every other writer's `free_bytes` accounts for it.
        """
        allocated_bytes = os.fstat(descriptor).st_size
        if size_bytes <= allocated_bytes:
            return True
        with self._allocation_lock:
            if self.free_bytes() - (size_bytes - allocated_bytes) < min_free_bytes:
                return False
            os.posix_fallocate(descriptor, allocated_bytes, size_bytes - allocated_bytes)
        return True

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free


def lost(sha256: str) -> NotFoundError:
    return NotFoundError(f"the file {sha256} is missing from the store; see `labd verify`")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
