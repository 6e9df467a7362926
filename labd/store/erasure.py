"""Removes deleted responses from a SQLite file and its write-ahead log. Postgres has no equivalent."""

import sqlite3
import time
from contextlib import closing

from sqlalchemy import Connection

from labd.store.database import Database
from labd.store.schema import participants, study_trials

_VACUUMED = 1
"""The `user_version` of a file that holds no response that was deleted without `secure_delete`."""
_BUSY_TIMEOUT_S = 0.05
_RETRY_INTERVAL_S = 0.25


def rebuild_responses(connection: Connection) -> None:
    """Move the remaining responses to new pages, so that `secure_delete` zeroes all of the old ones.

    Deleting a row does not zero the copies that a B-tree page split left behind. `VACUUM` would, but it blocks capture
    for a time that grows with the whole database.
    """
    if connection.dialect.name != "sqlite":
        return
    table = study_trials.name
    query = "SELECT sql FROM sqlite_schema WHERE tbl_name = ? AND sql IS NOT NULL ORDER BY type != 'table'"
    definitions = connection.exec_driver_sql(query, (table,)).scalars().all()
    for statement in (
        f"CREATE TABLE remaining_responses AS SELECT * FROM {table}",
        f"DROP TABLE {table}",
        *definitions,
        f"INSERT INTO {table} SELECT * FROM remaining_responses",
        "DROP TABLE remaining_responses",
    ):
        connection.exec_driver_sql(statement)


def truncate_log(database: Database, timeout_s: float) -> bool:
    """Checkpoint and empty the write-ahead log. Return False if readers or writers prevent that for `timeout_s`."""
    if not database.sqlite_file:
        return True
    deadline = time.monotonic() + timeout_s
    # A checkpoint blocks writers while it waits for readers, so each attempt is short.
    with closing(sqlite3.connect(database.sqlite_file, timeout=_BUSY_TIMEOUT_S)) as connection:
        while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() >= deadline:
                return False
            time.sleep(_RETRY_INTERVAL_S)
    return True


def erase_earlier_deletions(database: Database) -> None:
    """Erase the responses that an earlier labd deleted, and those in the log of a daemon that was killed."""
    if not database.sqlite_file:
        return
    with database.engine.connect() as connection:
        if connection.exec_driver_sql("PRAGMA user_version").scalar() != _VACUUMED:
            query = "SELECT seq FROM sqlite_sequence WHERE name = ?"
            if connection.exec_driver_sql(query, (participants.name,)).scalar():
                connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql(f"PRAGMA user_version = {_VACUUMED}")
    truncate_log(database, timeout_s=0)
