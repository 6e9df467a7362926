"""Copies a running daemon's store into a directory, downloading only the files that are missing or corrupt there."""

import hashlib
import json
import os
import sqlite3
import threading
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path
from urllib.parse import quote

from labd.client.connection import PATIENT, Connection
from labd.core import places
from labd.core.backups import MODEL_MANIFEST, read_model_manifest
from labd.core.errors import ConflictError, GoneError, InvalidError, LabdError, NotFoundError
from labd.core.hashing import hash_file

MARKER = "labd-backup"
LEASE_RENEWAL_INTERVAL_S = 60
THREAD_COUNT = 4
_KEPT = "SELECT sha256 FROM frames WHERE kept UNION SELECT sha256 FROM assets UNION SELECT sha256 FROM holds"


@dataclass(frozen=True)
class Backup:
    files: int
    fetched: int
    repaired: int
    """The number of corrupt files in the directory that were downloaded again."""
    lost: list[str]
    """Files that the daemon should have, and could not give intact."""


class _Outcome(Enum):
    PRESENT = auto()
    FETCHED = auto()
    REPAIRED = auto()
    LOST = auto()


def back_up(connection: Connection, directory: Path) -> Backup:
    """The directory's database is replaced last, so an interrupted backup leaves the previous one complete."""
    if directory.is_dir() and any(directory.iterdir()) and not (directory / MARKER).exists():
        raise ConflictError(f"{directory} is neither empty nor an earlier backup; choose another directory")
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    (directory / MARKER).touch()
    snapshot = directory / f"{places.DATABASE}.part"
    with _hold_lease(connection):
        _download(connection, "/v1/backup/database", snapshot)
        if (earlier := _lineage(directory / places.DATABASE)) and earlier[0] not in _lineage(snapshot):
            snapshot.unlink()
            raise ConflictError(
                f"{directory} is a backup of another database, and would be lost; choose another directory"
            )
        with closing(sqlite3.connect(snapshot)) as db:
            db.execute("PRAGMA journal_mode=DELETE")
            routes = {sha256: f"/v1/backup/files/{sha256}" for (sha256,) in db.execute(_KEPT)}
        models = connection.json("GET", "/v1/backup/models", timeout=PATIENT)
        routes |= {sha256: f"/v1/backup/models/{quote(name)}" for name, sha256 in models.items()}
        with ThreadPoolExecutor(THREAD_COUNT) as pool:
            copy_file = partial(_copy_file, connection, directory)
            outcomes = dict(zip(routes, pool.map(copy_file, routes, routes.values(), buffersize=64), strict=True))
    counts = Counter(outcomes.values())
    manifest = {name: sha256 for name, sha256 in models.items() if outcomes[sha256] is not _Outcome.LOST}
    try:
        # Earlier entries stay, so that a daemon that has lost its models directory does not empty the manifest.
        manifest = read_model_manifest(directory) | manifest
    except InvalidError:
        counts[_Outcome.REPAIRED] += 1
    _write_model_manifest(directory, manifest)
    snapshot.replace(directory / places.DATABASE)
    lost = [sha256 for sha256, outcome in outcomes.items() if outcome is _Outcome.LOST]
    return Backup(len(outcomes) - len(lost), counts[_Outcome.FETCHED], counts[_Outcome.REPAIRED], lost)


@contextmanager
def _hold_lease(connection: Connection) -> Iterator[None]:
    """Defer the daemons' deletions of files. A lease that cannot be renewed or released expires."""
    route = f"/v1/backup/leases/{uuid.uuid4()}"
    finished = threading.Event()

    def renew_lease() -> None:
        while not finished.wait(LEASE_RENEWAL_INTERVAL_S):
            with suppress(LabdError):
                connection.json("PUT", route)

    connection.json("PUT", route)
    renewer = threading.Thread(target=renew_lease, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        finished.set()
        renewer.join()
        with suppress(LabdError):
            connection.json("DELETE", route)


def _copy_file(connection: Connection, directory: Path, sha256: str, route: str) -> _Outcome:
    path = places.file_path(directory / places.FILES, sha256)
    if hash_file(path) == sha256:
        return _Outcome.PRESENT
    outcome = _Outcome.REPAIRED if path.exists() else _Outcome.FETCHED
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    try:
        if _download(connection, route, draft) != sha256:
            return _Outcome.LOST
        draft.replace(path)
    except GoneError:
        raise ConflictError(
            f"the backup's lease expired, and the file {sha256} was deleted before it was copied; "
            "the previous backup is unchanged. Run `labd backup` again"
        ) from None
    except NotFoundError:
        return _Outcome.LOST
    finally:
        draft.unlink(missing_ok=True)
    return outcome


def _write_model_manifest(directory: Path, models: dict[str, str]) -> None:
    draft = directory / f"{MODEL_MANIFEST}.part"
    with draft.open("w", encoding="utf-8") as file:
        json.dump(models, file, indent=2)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(directory / MODEL_MANIFEST)


def _lineage(file: Path) -> tuple[str | None, ...]:
    """A database's id, and that of the one it was restored from; nothing if the file is missing or spoilt."""
    if file.exists():
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(file)) as db:
            return tuple(db.execute("SELECT own, restored_from FROM identity").fetchone())
    return ()


def _download(connection: Connection, path: str, target: Path) -> str:
    digest = hashlib.sha256()
    with connection.stream("GET", path, timeout=PATIENT) as reply, target.open("wb") as file:
        for chunk in reply.iter_bytes():
            digest.update(chunk)
            file.write(chunk)
        file.flush()
        os.fsync(file.fileno())
    return digest.hexdigest()
