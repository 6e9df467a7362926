"""The daemons that share a database: what each last said of itself, and whether it is still there."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.core.clock import now
from labd.core.errors import ConflictError, NotFoundError, nearest
from labd.core.schema import spelling
from labd.store.schema import Utc, daemons, discards, errands

SILENT = timedelta(seconds=20)
_LOCKS = sa.text(
    "SELECT (classid::bigint << 32) | objid::bigint, application_name"
    " FROM pg_locks LEFT JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND granted"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_SESSION_PREFIX = "labd rig lock "


@dataclass(frozen=True)
class Seen:
    rig: str
    at: datetime
    up: bool
    status: dict[str, Any]

    @property
    def down(self) -> str:
        return f'the daemon of the rig "{self.rig}" is down, and was last seen at {self.at:%Y-%m-%d %H:%M} UTC'


def lock_key(rig: str) -> int:
    """Of the lock that a rig's daemon holds for as long as it lives."""
    return int.from_bytes(hashlib.sha256(rig.encode()).digest()[:7])


def build_session_name(build_id: str) -> str:
    """Return a unique `application_name` for the session that holds a rig's lock. It shows peers the `build_id`."""
    return f"{_SESSION_PREFIX}{secrets.token_hex(8)} {build_id}"


def check_peer_builds(db: Connection, build_id: str) -> None:
    """Raise `ConflictError` if a running daemon is not of `build_id`. The database need not have been migrated."""
    known_rigs = db.scalars(sa.select(daemons.c.rig)).all() if sa.inspect(db).has_table(daemons.name) else []
    rig_by_key = {lock_key(rig): rig for rig in known_rigs}
    for key, session_name in db.execute(_LOCKS).all():
        if (session_name or "").startswith(_SESSION_PREFIX):
            peer_build_id = session_name.rpartition(" ")[2]
        elif key in rig_by_key:
            peer_build_id = "0.1.0"  # The only release that does not name its session.
        else:
            continue
        if peer_build_id != build_id:
            peer = f'the rig "{rig_by_key[key]}"' if key in rig_by_key else "another rig"
            raise ConflictError(
                f"the daemon of {peer} runs labd {peer_build_id} on this database, and this is labd {build_id}; "
                "stop every daemon, install the same version on every rig, and start them again"
            )


def report(db: Connection, rig: str, status: dict[str, Any]) -> None:
    fields = {"seen_at": get_database_time(db), "status": status}
    if not db.execute(daemons.update().where(daemons.c.rig == rig).values(fields)).rowcount:
        db.execute(daemons.insert().values(rig=rig, **fields))


def others(db: Connection, own: str) -> list[Seen]:
    """The lock shows a killed daemon at once, and the time one that hangs or is cut off."""
    found = db.execute(sa.select(daemons).where(daemons.c.rig != own).order_by(daemons.c.rig)).all()
    if not found:
        return []
    held, at = set(db.scalars(_LOCKS) if db.dialect.name == "postgresql" else ()), get_database_time(db)
    return [
        Seen(row.rig, row.seen_at, lock_key(row.rig) in held and at - row.seen_at < SILENT, row.status) for row in found
    ]


def named(db: Connection, own: str, typed: str) -> str:
    """The rig that a person means, whatever the case."""
    if typed == own:
        return own
    known = [own, *(seen.rig for seen in others(db, own))]
    alike = [typed] if typed in known else [rig for rig in known if spelling(rig) == spelling(typed)]
    if len(alike) != 1:
        raise NotFoundError(f'no daemon on this database serves a rig "{typed[:100]}": {nearest(typed, known)}')
    return alike[0]


def forget(db: Connection, own: str, rig: str) -> None:
    """Its runs stay."""
    if not any(seen.rig == rig and not seen.up for seen in others(db, own)):
        raise ConflictError(f'the daemon of the rig "{rig}" is running; stop it first')
    for table in (daemons, discards, errands):
        db.execute(table.delete().where(table.c.rig == rig))


def get_database_time(db: Connection) -> datetime:
    """The database's, since those of two PCs may differ."""
    if db.dialect.name == "sqlite":
        return now()
    at: datetime = db.execute(sa.select(sa.func.timezone("UTC", sa.func.clock_timestamp(), type_=Utc))).scalar_one()
    return at
