"""Daemons and Dask workers that run different code refuse each other."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from labd.core.build import compute_build_id
from labd.core.errors import ConflictError
from labd.daemon import config, tenure
from labd.daemon.daemon import Daemon
from labd.store import daemons
from labd.worker import remote


@pytest.fixture
def start_daemon(tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("LABD_DATABASE", postgres.new_database())

    def start(name):
        settings_file = tmp_path / f"{name}.toml"
        settings_file.write_text(f'name = "{name}"\ndata = "{name}"')
        return closing(Daemon(config.load(settings_file)))

    return start


def test_the_build_id_depends_on_the_source_and_not_on_its_directory(tmp_path):
    for name, source in {"first": "a = 1", "copy": "a = 1", "edited": "a = 2"}.items():
        (tmp_path / name / "store").mkdir(parents=True)
        (tmp_path / name / "store/module.py").write_text(source)
    first, copy, edited = (compute_build_id(tmp_path / name) for name in ("first", "copy", "edited"))
    assert first == copy != edited


def test_a_daemon_starts_only_beside_daemons_of_its_own_build(start_daemon, monkeypatch):
    with start_daemon("left"), start_daemon("right"):
        monkeypatch.setattr(tenure, "BUILD_ID", "9.0+other")
        with pytest.raises(ConflictError, match=r"this is labd 9\.0\+other"):
            start_daemon("third")
    with start_daemon("third") as daemon:
        assert daemon.house.name == "third"


def test_a_daemon_does_not_start_beside_a_released_one(start_daemon):
    with start_daemon("left") as daemon:
        database = daemon.house.database
    with closing(database), database.engine.connect() as released_session:
        daemons.report(released_session, "right", {})
        released_session.commit()
        released_session.execute(sa.select(sa.func.pg_advisory_lock(daemons.lock_key("right"))))
        with pytest.raises(ConflictError, match=r'rig "right" runs labd 0\.1\.0 '):
            start_daemon("left")


def test_a_worker_refuses_the_task_of_a_released_daemon():
    with pytest.raises(RuntimeError, match=r"and the daemon 0\.1\.0$"):
        remote.call(remote.Task("0.1.0", b"", {}, [], 1))
