"""The copy of a Postgres database that is saved before a migration."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.script import ScriptDirectory

import labd_migrations
from labd.store import snapshots
from labd.store.database import Database
from labd.store.files import Files
from labd.store.migrate import migrate
from tests.compatibility.record import load_postgres_dump


@pytest.fixture
def database(postgres, released_directory):
    url = postgres.new_database()
    load_postgres_dump(url, released_directory)
    with closing(Database(url)) as opened:
        yield opened


@pytest.fixture
def destructive_migrations(tmp_path):
    """The location of today's migrations, followed by one that drops the table `tokens`."""
    directory = shutil.copytree(Path(labd_migrations.__file__).parent, tmp_path / "migrations")
    head = ScriptDirectory(directory).get_current_head()
    (directory / "versions/next.py").write_text(
        f"from alembic import op\nrevision, down_revision = 'next', '{head}'\ndef upgrade(): op.drop_table('tokens')\n"
    )
    return str(directory)


def dump_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        return sorted(connection.iterdump())


def test_the_copy_equals_the_released_backup_and_restores(
    database, destructive_migrations, released_directory, tmp_path
):
    data_directory = shutil.copytree(released_directory / "postgres/data", tmp_path / "data")
    migrate(database, destructive_migrations, data_directory)
    assert not sa.inspect(database.engine).has_table("tokens")
    migrate(database, destructive_migrations, data_directory)

    [copy_directory] = data_directory.glob("postgres.format-0001.*.bak")
    released_backup = shutil.copytree(released_directory / "postgres/backup", tmp_path / "backup")
    assert dump_sqlite(copy_directory / "labd.db") == dump_sqlite(released_backup / "labd.db")

    files = Files(tmp_path / "restored")
    files.prepare()
    with closing(Database(f"sqlite:///{tmp_path}/restored.db")) as restored:
        migrate(restored)
        snapshots.restore(copy_directory, restored, files)
    assert {path.name for path in files.every()} == {path.name for path in released_backup.glob("files/??/*")}


def test_nothing_is_migrated_if_the_copy_cannot_be_saved(database, destructive_migrations, tmp_path):
    with pytest.raises(FileNotFoundError):
        migrate(database, destructive_migrations, tmp_path / "missing")
    with database.reading() as connection:
        assert connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == "0001"
