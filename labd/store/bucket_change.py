"""Refuses a change of `[s3]` that would leave evicted files only in the previous bucket."""

from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import TYPE_CHECKING

import sqlalchemy as sa

from labd.core.errors import ConflictError
from labd.store.database import Database
from labd.store.files import BUCKET_STAMP, Files
from labd.store.upkeep import AT_ONCE, NAMING

if TYPE_CHECKING:
    from labd.store.bucket import Bucket

THREAD_COUNT = 8


def check_bucket_change(database: Database, files: Files, bucket: Bucket | None) -> None:
    """Raise `ConflictError` if the bucket has changed and a file is neither on this disk nor in the new `bucket`.

    Call this before `Files.claim`, which records the new bucket.
    """
    previous_location = files.get_claimed_bucket(database.id)
    if previous_location is None or (bucket and bucket.place == previous_location):
        return
    with database.reading() as db:
        evicted = [sha256 for sha256 in db.scalars(sa.union(*NAMING)) if not files.path(sha256).exists()]
    stranded = _find_absent_object(bucket, evicted) if bucket else next(iter(evicted), None)
    if stranded:
        change = f"now names {bucket.place}, which lacks some" if bucket else "was removed"
        raise ConflictError(
            f"{len(evicted)} files are not on this disk and were stored in {previous_location}, but [s3] {change} "
            f"(such as {stranded}). Set [s3] back, or first copy those objects into {files.folder} or the new bucket. "
            f"To start without them, delete the file {files.folder / BUCKET_STAMP}"
        )


def _find_absent_object(bucket: Bucket, hashes: list[str]) -> str | None:
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        for batch in batched(hashes, AT_ONCE):
            for sha256, size in zip(batch, pool.map(bucket.size, batch), strict=True):
                if size is None:
                    return sha256
    return None
