"""Reads every stored file, wherever it is kept, and compares it with its hash."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import TYPE_CHECKING

import sqlalchemy as sa

from labd.core.hashing import hash_file
from labd.core.rigs import Verification
from labd.store import errands, runs
from labd.store.database import Database
from labd.store.fetching import holders
from labd.store.files import Files, OutOfReachError
from labd.store.schema import frames, holds
from labd.store.upkeep import AT_ONCE, NAMING, in_use

if TYPE_CHECKING:
    from labd.store.bucket import Bucket

BATCH_S = 3600
THREADS = 4


def verify(database: Database, files: Files, bucket: Bucket | None, run: int | None) -> Verification:
    with database.reading() as db:
        if run:
            runs.row(db, run)
        own = NAMING[0].where(frames.c.run_id == run), sa.select(holds.c.sha256).where(holds.c.run_id == run)
        hashes = list(db.scalars(sa.union(*(own if run else NAMING))))
    missing, corrupt, hurt, unchecked = list[str](), list[str](), set[int](), dict[str, int]()
    for batch in batched(hashes, AT_ONCE):
        if database.closing.is_set():  # The process cannot end before this thread, which may have hours to go.
            raise OutOfReachError("the daemon is stopping")
        with database.reading() as db:
            places = holders(db, files.rig, batch)
        # The disks first: a file leaves one only once it is in the bucket.
        on_disks = [intact(files, batch)]
        for rig in {seen.rig for candidates in places.values() for seen in candidates if seen.up}:
            on_disks.append(json.loads(errands.ask(database, files.rig, rig, "intact", [batch], BATCH_S)))
        found = [*on_disks, _in_bucket(files, bucket, batch, on_disks[0]) if bucket else {}]
        verdicts = {sha256: [each[sha256] for each in found if sha256 in each] for sha256 in batch}
        bad = []
        with database.reading() as db:
            # Not one that was deleted meanwhile.
            for sha256 in sorted(in_use(db, (sha256 for sha256, own in verdicts.items() if not (own and all(own))))):
                if not verdicts[sha256] and (away := [seen.rig for seen in places[sha256] if not seen.up]):
                    unchecked[away[0]] = unchecked.get(away[0], 0) + 1
                else:
                    (corrupt if verdicts[sha256] else missing).append(sha256)
                    bad.append(sha256)
            hurt |= set(db.scalars(sa.select(frames.c.run_id).where(frames.c.sha256.in_(bad), frames.c.kept)))
    return Verification(files=len(hashes), missing=missing, corrupt=corrupt, runs=sorted(hurt), unchecked=unchecked)


def intact(files: Files, hashes: Sequence[str]) -> dict[str, bool]:
    """Whether each that is on this disk matches its hash. A good copy of another rig's file does not vouch for it."""
    with ThreadPoolExecutor(THREADS) as pool:
        found = zip(hashes, pool.map(hash_file, map(files.path, hashes)), strict=True)
        return {
            named: named == real for named, real in found if real and (named != real or named not in files.borrowed)
        }


def _in_bucket(files: Files, bucket: Bucket, hashes: Sequence[str], here: dict[str, bool]) -> dict[str, bool]:
    """What the bucket has lost or spoilt, and this disk still has, is uploaded again."""
    with ThreadPoolExecutor(THREADS) as pool:
        found = {
            named: named == real for named, real in zip(hashes, pool.map(bucket.digest, hashes), strict=True) if real
        }
    files.spool_up([sha256 for sha256 in hashes if here.get(sha256) and not found.get(sha256)])
    return found
