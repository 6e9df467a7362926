"""A backup's database is a SQLite file, whichever database it came from, and it restores into either kind."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from labd.core import places
from labd.core.errors import ConflictError, InvalidError, LabdError
from labd.core.hashing import hash_file
from labd.store.copying import copy_rows, copy_sqlite
from labd.store.database import Database
from labd.store.files import Files
from labd.store.migrate import migrate
from labd.store.model_files import restore_model_files
from labd.store.schema import identity, metadata
from labd.store.upkeep import NAMING

if TYPE_CHECKING:
    from labd.store.bucket import Bucket

MAX_LISTED_PROBLEMS = 20


class IncompleteRestoreError(LabdError):
    """The database and every intact file were restored, but some files were not."""


def snapshot(database: Database, target: Path) -> None:
    if database.is_sqlite:
        copy_sqlite(Path(str(database.engine.url.database)), target)
        return
    with closing(Database(f"sqlite:///{target}")) as copy:
        migrate(copy)
        copy_rows(database, copy, metadata)


def restore(
    backup: Path, database: Database, files: Files, bucket: Bucket | None = None, models_directory: Path | None = None
) -> int:
    """Restore into an empty database, and directly into `bucket` if there is one.

    Return the number of frame and asset files. The rows of a missing or corrupt file are restored too, so
    that `labd verify` lists it until it is copied back.
    """
    if not (backup / places.DATABASE).is_file():
        raise InvalidError(f"{backup} is not a backup: it has no {places.DATABASE}")
    with database.reading() as db:
        if any(db.scalar(sa.select(1).select_from(metadata.tables[name]).limit(1)) for name in ("runs", "assets")):
            raise ConflictError(
                "this database already holds runs or assets; restore into a new data folder or database"
            )
    # An older backup is migrated on a copy, so that the backup itself is never changed.
    scratch = files.incoming / places.DATABASE
    shutil.copyfile(backup / places.DATABASE, scratch)
    _check_integrity(scratch, backup)
    with closing(Database(f"sqlite:///{scratch}")) as source:
        migrate(source)
        with source.reading() as db:
            hashes = list(db.scalars(sa.union(*NAMING)))
        paths = (places.file_path(backup / places.FILES, sha256) for sha256 in hashes)
        problems = [f"{path} is missing or corrupt" for path in paths if not _restore_file(path, files, bucket)]
        file_count = len(hashes) - len(problems)
        if models_directory:
            problems = restore_model_files(backup, models_directory) + problems
        with source.writing() as db:
            db.execute(identity.update().values(own=database.id, restored_from=identity.c.own))
        files.claim(database.id, bucket.place if bucket else None, take_over=True)
        copy_rows(source, database, metadata)
    files.prepare()
    if problems:
        summary = f"restored the database and {file_count} files, but {len(problems)} others could not be restored"
        remedy = "start the daemon; `labd verify` then lists every missing frame and asset, with its runs"
        raise IncompleteRestoreError("\n".join([f"{summary}:", *problems[:MAX_LISTED_PROBLEMS], remedy]))
    return file_count


def _check_integrity(database_copy: Path, backup: Path) -> None:
    try:
        with closing(sqlite3.connect(database_copy)) as connection:
            [verdict] = connection.execute("PRAGMA quick_check(1)").fetchone()
            connection.execute("SELECT own FROM identity")  # An empty file passes the check.
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    if verdict != "ok":
        raise InvalidError(f"{backup / places.DATABASE} is corrupt ({verdict}); nothing was restored")


def _restore_file(path: Path, files: Files, bucket: Bucket | None) -> bool:
    """Return whether the store now has the file intact. The data directory may have it from before the restore."""
    sha256 = path.name
    if hash_file(path) != sha256:
        return hash_file(files.path(sha256)) == sha256
    if bucket:
        bucket.put(sha256, path)
    else:
        files.adopt([(shutil.copyfile(path, files.incoming / sha256), sha256)])
    return True
