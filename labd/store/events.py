"""The log of what happened on a rig."""

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.core.clock import now
from labd.core.runs import Event
from labd.store.database import notify
from labd.store.schema import events


def add(db: Connection, rig: str, run: int | None, kind: str, message: str) -> None:
    if db.dialect.name == "postgresql":
        # Ids must commit in order, or a reader that follows them would skip one.
        db.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext("labd events"))))
        notify(db)
    db.execute(events.insert().values(rig=rig, run=run, at=now(), kind=kind, message=message))


def since(db: Connection, after: int, run: int | None = None, limit: int = 1000) -> list[Event]:
    query = sa.select(events).where(events.c.id > after).order_by(events.c.id).limit(limit)
    return [Event(**found) for found in db.execute(query.where(events.c.run == run) if run else query).mappings()]


def messages(db: Connection, run: int, kind: str) -> list[str]:
    """Those since the run was last queued to have a set-up redone, or else all."""
    own = events.c.run == run
    redone = (
        sa.select(sa.func.coalesce(sa.func.max(events.c.id), 0)).where(own, events.c.kind == "redo").scalar_subquery()
    )
    return list(
        db.scalars(
            sa.select(events.c.message).where(own, events.c.kind == kind, events.c.id > redone).order_by(events.c.id)
        )
    )


def latest(db: Connection) -> int:
    return db.scalar(sa.select(sa.func.max(events.c.id))) or 0
