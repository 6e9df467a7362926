"""Finds the files that are not on this disk: in the bucket, or else with the rig that holds them."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.store import daemons, errands
from labd.store.daemons import Seen
from labd.store.database import Database
from labd.store.files import Files, OutOfReachError
from labd.store.schema import frames, runs

if TYPE_CHECKING:
    from labd.store.bucket import Bucket

PIECE_BYTES = 8 * 2**20
PIECE_S = 60
_TRANSFERS = ThreadPoolExecutor(8, "transfer")


def fetch(database: Database, files: Files, bucket: Bucket | None, hashes: list[str]) -> None:
    """Leaves out a file that is nowhere, and raises if one may be somewhere that is out of reach."""
    list(_TRANSFERS.map(partial(_fetch, database, files, bucket), hashes))


def holders(db: Connection, own: str, hashes: Collection[str]) -> dict[str, list[Seen]]:
    """The other rigs that may have each file. A captured frame is with its rig; an upload may be with any."""
    others, capturers = daemons.others(db, own), dict[str, set[str]]()
    query = sa.select(frames.c.sha256, runs.c.rig).join(runs).where(frames.c.sha256.in_(hashes), frames.c.kept)
    for sha256, rig in db.execute(query.where(frames.c.captured_at.is_not(None)).distinct()) if others else ():
        capturers.setdefault(sha256, set()).add(rig)
    # A rig that is up is asked in any case, since it may have restored another's backup.
    return {
        sha256: sorted(
            (seen for seen in others if seen.up or seen.rig in capturers.get(sha256, {seen.rig})),
            key=lambda seen: seen.rig not in capturers.get(sha256, ()),
        )
        for sha256 in hashes
    }


def piece(files: Files, sha256: str, offset: int) -> bytes:
    """For another daemon. It is empty if the file is not here."""
    with suppress(FileNotFoundError), files.path(sha256).open("rb") as file:
        file.seek(offset)
        return file.read(PIECE_BYTES)
    return b""


def _fetch(database: Database, files: Files, bucket: Bucket | None, sha256: str) -> None:
    def sources() -> Iterator[Iterator[bytes]]:
        if bucket:
            yield bucket.chunks(sha256)
        with database.reading() as db:
            candidates = holders(db, files.rig, [sha256])[sha256]
        yield from (_pieces(database, files.rig, seen.rig, sha256) for seen in candidates)
        if bucket and candidates and not away:  # Its rig may have uploaded and evicted it meanwhile.
            yield bucket.chunks(sha256)

    away: list[str] = []
    for chunks in sources():
        try:
            if files.path(sha256).exists() or files.put_copy(sha256, chunks):
                return
        except OutOfReachError as error:
            away.append(str(error))
    if away:
        raise OutOfReachError(f'a file is not on the disk of the rig "{files.rig}", and {"; ".join(away)}')


def _pieces(database: Database, own: str, rig: str, sha256: str) -> Iterator[bytes]:
    offset = 0
    while True:
        yield (data := errands.ask(database, own, rig, "piece", [sha256, offset], PIECE_S))
        if len(data) < PIECE_BYTES:
            return
        offset += len(data)
