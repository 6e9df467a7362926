"""Leases that defer the deletion of stored files, on every rig and in the bucket, while a backup copies them.

A backup acquires its lease before it takes its snapshot. A deleter reads the leases in the transaction in which it
finds a file unused, so either it sees the lease or the snapshot does not name the file.
"""

from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.store.daemons import get_database_time
from labd.store.schema import backup_leases

LEASE_DURATION = timedelta(minutes=10)


def renew_lease(db: Connection, key: str) -> None:
    """Acquire the lease `key`, or extend it to `LEASE_DURATION` from now. Expired leases are removed."""
    db.execute(backup_leases.delete().where((backup_leases.c.key == key) | ~_build_active_condition(db)))
    db.execute(backup_leases.insert().values(key=key, renewed_at=get_database_time(db)))


def release_lease(db: Connection, key: str) -> None:
    db.execute(backup_leases.delete().where(backup_leases.c.key == key))


def has_active_lease(db: Connection) -> bool:
    return bool(db.scalar(sa.select(sa.exists().where(_build_active_condition(db)))))


def _build_active_condition(db: Connection) -> sa.ColumnElement[bool]:
    """The upper bound expires a lease that was renewed while the clock was far ahead."""
    current_time = get_database_time(db)
    return backup_leases.c.renewed_at.between(current_time - LEASE_DURATION, current_time + LEASE_DURATION)
