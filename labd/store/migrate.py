"""Brings a database to the schema of this labd."""

import tempfile
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from labd.core import places
from labd.core.clock import now
from labd.core.errors import ConflictError
from labd.store.copying import copy_rows, copy_sqlite
from labd.store.database import Database


def migrate(database: Database, location: str = "labd_migrations:", data_directory: Path | None = None) -> None:
    """Upgrade `database` in one transaction, after saving a copy in its present format.

    The copy of a SQLite file is saved beside it, and that of a Postgres database in `data_directory`.
    """
    config = Config()
    config.set_main_option("script_location", location)
    with database.reading() as connection:
        if _is_up_to_date(connection, config):
            return
    with database.writing() as connection:
        if not database.is_sqlite:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext("labd migration"))))
        # Another rig's daemon may have migrated while this one waited for the lock.
        if _is_up_to_date(connection, config):
            return
        if revision := _get_revision(connection):
            copy_name = f"format-{revision}.{now():%Y%m%dT%H%M%S}.bak"
            if database.is_sqlite:
                file = Path(str(database.engine.url.database))
                copy_sqlite(file, file.with_name(f"{file.name}.{copy_name}"))
            elif data_directory:
                _save_postgres_backup(database, config, revision, data_directory / f"postgres.{copy_name}")
        _upgrade(connection, config, "head")


def _get_revision(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def _is_up_to_date(connection: Connection, config: Config) -> bool:
    """Return whether the database has the newest format. Raise `ConflictError` if its format is unknown."""
    scripts = ScriptDirectory.from_config(config)
    revision = _get_revision(connection)
    if revision is not None and revision not in {script.revision for script in scripts.walk_revisions()}:
        raise ConflictError(f"the database has format {revision}, from a newer labd; upgrade labd. Nothing was changed")
    return revision == scripts.get_current_head()


def _upgrade(connection: Connection, config: Config, revision: str) -> None:
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


def _save_postgres_backup(database: Database, config: Config, revision: str, backup_directory: Path) -> None:
    """Write a directory that `labd restore` accepts. It links to the data directory's files, which migrations keep."""
    with tempfile.TemporaryDirectory(dir=backup_directory.parent, prefix=".migration-") as temporary_directory:
        draft = Path(temporary_directory, backup_directory.name)
        draft.mkdir(mode=0o700)
        with closing(Database(f"sqlite:///{draft / places.DATABASE}")) as copy:
            with copy.writing() as connection:
                _upgrade(connection, config, revision)
            copy_rows(database, copy, _reflect_tables(copy))
        (draft / places.FILES).symlink_to(Path("..", places.FILES))
        draft.rename(backup_directory)


def _reflect_tables(database: Database) -> sa.MetaData:
    """Return the tables of an earlier format, which `schema` no longer describes, with types for either database."""
    metadata = sa.MetaData()
    metadata.reflect(database.engine)
    for table in metadata.tables.values():
        for column in table.columns:
            # By default, a JSON column would turn SQL's NULL into JSON's null.
            column.type = sa.JSON(none_as_null=True) if isinstance(column.type, sa.JSON) else column.type.as_generic()
    return metadata
