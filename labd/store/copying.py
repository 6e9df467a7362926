"""Copies a database, as a SQLite file or row by row between SQLite and Postgres."""

import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.store.database import Database

ROWS_AT_ONCE = 2000
_OF_THE_MOMENT = {"daemons", "errands", "discards", "backup_leases"}


def copy_sqlite(source: Path, target: Path) -> None:
    """Copy one snapshot of `source`, even while others write. A page-by-page copy would include deleted rows."""
    with closing(sqlite3.connect(source)) as original:
        original.execute("VACUUM INTO ?", (str(target),))


def copy_rows(source: Database, target: Database, metadata: sa.MetaData) -> None:
    """Replace the rows of `target` with one snapshot of `source`. Both must have the tables of `metadata`."""
    with source.reading() as old, target.writing() as new:
        for table in (each for each in metadata.sorted_tables if each.name not in _OF_THE_MOMENT):
            new.execute(table.delete())
            for rows in old.execute(sa.select(table).execution_options(yield_per=ROWS_AT_ONCE)).mappings().partitions():
                new.execute(table.insert(), [dict(row) for row in rows])
            if "id" in table.c:
                _set_last_id(new, table.name, _last_id(old, table.name))


def _last_id(db: Connection, table: str) -> int:
    """Not the largest id in the table: those of deleted rows must not come back."""
    if db.dialect.name == "sqlite":
        return db.scalar(sa.text("SELECT seq FROM sqlite_sequence WHERE name = :table"), {"table": table}) or 0
    return db.scalar(sa.select(sa.func.pg_sequence_last_value(sa.func.pg_get_serial_sequence(table, "id")))) or 0


def _set_last_id(db: Connection, table: str, last: int) -> None:
    if db.dialect.name == "sqlite":
        db.execute(sa.text("DELETE FROM sqlite_sequence WHERE name = :table"), {"table": table})
        db.execute(sa.text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), {"table": table, "last": last})
    elif last:
        db.execute(sa.select(sa.func.setval(sa.func.pg_get_serial_sequence(table, "id"), last)))
