"""Questions from one daemon to another. They go through Postgres, so a daemon needs no address or token of another."""

import time
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, RowMapping

from labd.core import errors
from labd.core.clock import now
from labd.store import daemons
from labd.store.database import Database, DatabaseDownError, notify
from labd.store.files import OutOfReachError
from labd.store.schema import errands

OK = 200
_UNCLAIMED = timedelta(hours=1)


def ask(database: Database, own: str, rig: str, task: str, arguments: list[Any], deadline_s: float) -> bytes:
    """Waits for the answer, or raises the other daemon's error as this one's."""
    with database.chatting() as db:
        _check_up(db, own, rig)
        insert = errands.insert().values(rig=rig, task=task, arguments=arguments, at=now())
        errand = db.scalar(insert.returning(errands.c.id))
        notify(db, rig)
    began = time.monotonic()
    try:
        while (waited_s := time.monotonic() - began) < deadline_s and not database.closing.is_set():
            time.sleep(min(0.005 + waited_s / 8, 0.25))
            with database.reading() as db:
                found = db.execute(sa.select(errands.c.status, errands.c.answer).where(errands.c.id == errand)).first()
                if not found:
                    raise OutOfReachError(f'the daemon of the rig "{rig}" was restarted before it answered; try again')
                if found.status == OK:
                    return bytes(found.answer)
                if found.status:
                    kind = (errors.BY_STATUS | {OutOfReachError.status: OutOfReachError}).get(
                        found.status, errors.LabdError
                    )
                    raise kind(found.answer.decode())
                if waited_s > 0.2:
                    _check_up(db, own, rig)
        raise OutOfReachError(f'the daemon of the rig "{rig}" gave no answer in {waited_s:.0f} s')
    finally:
        with suppress(*DatabaseDownError), database.chatting() as db:
            db.execute(errands.delete().where(errands.c.id == errand))


def unanswered(db: Connection, rig: str, taken: Collection[int]) -> list[RowMapping]:
    query = sa.select(errands).where(errands.c.rig == rig, errands.c.status.is_(None), errands.c.id.not_in(taken))
    return list(db.execute(query.order_by(errands.c.id)).mappings())


def answer(db: Connection, errand: int, status: int, content: bytes) -> None:
    db.execute(errands.update().where(errands.c.id == errand).values(status=status, answer=content, at=now()))
    db.execute(errands.delete().where(errands.c.status.is_not(None), errands.c.at < now() - _UNCLAIMED))


def clear(db: Connection, rig: str) -> None:
    """A daemon that starts cannot know which of them its predecessor had carried out."""
    db.execute(errands.delete().where(errands.c.rig == rig))


def _check_up(db: Connection, own: str, rig: str) -> None:
    for seen in daemons.others(db, own):
        if seen.rig == rig and not seen.up:
            raise OutOfReachError(seen.down)
