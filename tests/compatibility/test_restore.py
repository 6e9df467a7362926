"""A released backup restores to what an upgrade in place gives, which `test_format_1` compares with the record."""

import filecmp
import shutil
from contextlib import closing

import pytest
import sqlalchemy as sa

from labd.cli.local import restore
from labd.store.database import Database
from labd.store.migrate import migrate
from labd.store.schema import identity, metadata
from tests.compatibility.record import load_postgres_dump


def read_tables(url):
    """Return every table's rows, but for the database's identity and the daemons' heartbeats."""
    tables = [table for table in metadata.sorted_tables if table.name not in {identity.name, "daemons"}]
    with closing(Database(url)) as database, database.reading() as connection:
        return {table.name: connection.execute(sa.select(table).order_by(*table.primary_key)).all() for table in tables}


def list_files(directory):
    return sorted(path.relative_to(directory) for path in directory.glob("files/??/*"))


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def source(request):
    """The kind of database that the released code made the backup from."""
    return request.param


@pytest.fixture(scope="module")
def upgraded_tables(request, source, released_directory, tmp_path_factory):
    if source == "sqlite":
        file = shutil.copy(released_directory / "sqlite/data/labd.db", tmp_path_factory.mktemp("upgraded"))
        url = f"sqlite:///{file}"
    else:
        url = request.getfixturevalue("postgres").new_database()
        load_postgres_dump(url, released_directory)
    with closing(Database(url)) as database:
        migrate(database)
    return read_tables(url)


def test_a_released_backup_restores_whole_and_is_not_changed(
    source, upgraded_tables, released_directory, record, database_url, tmp_path, monkeypatch
):
    released_store = released_directory / source
    backup_directory = shutil.copytree(released_store / "backup", tmp_path / "backup")
    (tmp_path / "labd.toml").write_text('name = "bench"\ndata = "data"\n')
    monkeypatch.setenv("LABD_DATABASE", database_url)
    restore(backup_directory, tmp_path / "labd.toml")

    assert len(upgraded_tables["runs"]) == len(record.responses.list_runs())
    restored_tables = read_tables(database_url)
    for name, expected_rows in upgraded_tables.items():
        assert restored_tables[name] == expected_rows, name
    files = list_files(released_store / "data")
    assert list_files(tmp_path / "data") == files
    assert filecmp.cmpfiles(tmp_path / "data", released_store / "data", files, shallow=False) == (files, [], [])
    assert filecmp.cmp(backup_directory / "labd.db", released_store / "backup/labd.db", shallow=False)
