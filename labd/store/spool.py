"""What becomes of a stored file: it is pruned or spooled, then uploaded, and in the end evicted or deleted.

One thread of each daemon takes these steps in turn. Capture waits for none of the bucket's answers.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import batched
from typing import TYPE_CHECKING

import sqlalchemy as sa

from labd.core.hashing import hash_file
from labd.store.backup_leases import has_active_lease
from labd.store.database import Database
from labd.store.files import Files
from labd.store.schema import discards
from labd.store.upkeep import AT_ONCE, in_use, unlink_here

if TYPE_CHECKING:
    from labd.store.bucket import Bucket

UPLOADS_AT_ONCE = 64
THREADS = 4
LOW_WATER = 0.8


def settle(database: Database, files: Files, grace_s: float) -> int:
    """Spools the new files that a row names, and prunes those whose row never came. Returns how many it pruned.

    `grace_s` is for a commit that is still on its way after its connection was lost.
    """
    pruned = 0
    for batch in batched(files.fresh.oldest(), AT_ONCE):
        with files.guard, database.reading() as db:
            used = in_use(db, batch)
            files.spool_up(used)
            files.fresh.remove(used)
            if has_active_lease(db):  # The backup may name a file that has gone out of use since its snapshot.
                continue
            orphans = [sha256 for sha256 in batch if sha256 in files.fresh and files.fresh.age_s(sha256) >= grace_s]
            files.unlink(orphans)
        pruned += len(orphans)
    return pruned


def upload(database: Database, files: Files, bucket: Bucket) -> None:
    """The oldest few."""

    def send(sha256: str) -> int:
        path, size = files.path(sha256), 0
        # A file that has rotted here must not replace a good one there.
        if hash_file(path) == sha256:
            with suppress(FileNotFoundError):
                size = path.stat().st_size
                bucket.put(sha256, path)
        files.spool.remove([sha256])
        return size

    bucket.check_owner()
    with _bucket_lock(database, deleting=False), ThreadPoolExecutor(THREADS) as pool:
        for size in pool.map(send, files.spool.oldest(UPLOADS_AT_ONCE)):
            files.copied_bytes += size


def discard(database: Database, files: Files, bucket: Bucket | None) -> bool:
    """Delete a batch of the files that some daemon released, unless they are in use again.

    Return False if no batch is left, or if a backup defers it.
    """
    with database.reading() as db:
        found = db.execute(sa.select(discards).where(discards.c.rig == files.rig).order_by("id").limit(1)).first()
    if not found:
        return False
    with files.guard:
        if not unlink_here(database, files, found.hashes):
            return False
    if bucket:
        bucket.check_owner()
        with _bucket_lock(database, deleting=True), ThreadPoolExecutor(THREADS) as pool:
            with database.reading() as db:
                if has_active_lease(db):
                    return False
                unused = set(found.hashes) - in_use(db, found.hashes)
            list(pool.map(bucket.delete, unused))
    with database.writing() as db:
        db.execute(discards.delete().where(discards.c.id == found.id))
    return True


def evict(files: Files, bucket: Bucket | None, most_bytes: float) -> None:
    """Brings the copies well under `most_bytes`, oldest first, so that they need not be counted again soon."""
    copies = []
    for path in files.every() if bucket else map(files.path, files.borrowed.oldest()):
        with suppress(FileNotFoundError):
            if files.is_copy(path.name):
                copies.append(((status := path.stat()).st_mtime, path.name, status.st_size))
    files.copied_bytes = sum(size for _, _, size in copies)
    if files.copied_bytes <= most_bytes:
        return
    for _, sha256, size in sorted(copies)[: 20 * AT_ONCE]:
        if files.copied_bytes <= LOW_WATER * most_bytes:
            return
        # The last copy is never given up on the strength of an old answer.
        if bucket and bucket.size(sha256) != size:
            files.spool_up([sha256])
        elif not files.evict(sha256):
            continue
        files.copied_bytes -= size


@contextmanager
def _bucket_lock(database: Database, deleting: bool) -> Iterator[None]:
    """A file is uploaded only after its row has committed, and never while any daemon is deleting.

    So a daemon that deletes either sees the row, or has finished before the upload begins.
    """
    if database.is_sqlite:
        yield
        return
    take = sa.func.pg_advisory_xact_lock if deleting else sa.func.pg_advisory_xact_lock_shared
    with database.engine.begin() as db:
        db.exec_driver_sql("SET LOCAL lock_timeout = '10s'")
        db.execute(sa.select(take(sa.func.hashtext("labd bucket"))))
        yield
