import hashlib
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

import labd_migrations
from labd.core.errors import ConflictError
from labd.store import assets, runs, scorings, trials, upkeep, verifying
from labd.store.database import Database
from labd.store.files import OutOfReachError
from labd.store.migrate import migrate
from labd.store.schema import metadata
from tests.store.filling import add_trial, detector, make_run, read, score_all


def test_the_migration_makes_the_schema_that_the_code_uses(database):
    with database.reading() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []


def test_a_database_from_a_newer_labd_is_refused_untouched(database):
    with database.writing() as db:
        db.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ConflictError, match="newer labd"):
        migrate(database)
    with database.reading() as db:
        assert db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == "9999"


def test_a_sqlite_file_is_copied_before_it_is_migrated(tmp_path):
    later = shutil.copytree(Path(labd_migrations.__file__).parent, tmp_path / "later")
    head = ScriptDirectory(later).get_current_head()
    (later / "versions/next.py").write_text(
        f"from alembic import op\nrevision, down_revision = 'next', '{head}'\ndef upgrade(): op.drop_table('steps')\n"
    )
    with closing(Database(f"sqlite:///{tmp_path}/labd.db")) as database:
        migrate(database)
        make_run(database, [{"level": 5.0}])
        migrate(database, str(later))
        assert not sa.inspect(database.engine).has_table("steps")
    [backup] = tmp_path.glob("labd.db.*.bak")
    with closing(sqlite3.connect(backup)) as copy:
        assert copy.execute("SELECT count(*) FROM steps").fetchone() == (1,)


def test_a_step_cannot_have_two_ok_trials(database):
    run = make_run(database, [{"level": 5.0}])
    add_trial(database, run, 1, status="rejected")
    add_trial(database, run, 1)
    with pytest.raises(sa.exc.IntegrityError):
        add_trial(database, run, 1)
    assert read(database, "trials")["status"].to_pylist() == ["rejected", "ok"]
    assert read(database, "frames").num_rows == 1


def test_superseding_takes_only_unchecked_trials_out_of_every_count(database):
    run = make_run(database, [{"level": float(level)} for level in range(3)], [detector()])
    add_trial(database, run, 1, "ab")
    add_trial(database, run, None, (), role="check")
    add_trial(database, run, 2, "cd")
    add_trial(database, run, None, (), role="check", status="rejected")
    score_all(database, most=3)
    with database.writing() as db:
        assert trials.supersede_unchecked(db, run, "drift") == 1
        assert runs.get(db, run).progress.model_dump() == {"steps": 3, "steps_ok": 1, "scorings": 2, "scorings_done": 2}
        assert scorings.owed(db, "r") == []
        assert trials.tally(db, run).settled == {1}
    assert read(database, "detections")["step"].to_pylist() == [1, 1]


def test_ids_are_never_used_again(database, files):
    first = make_run(database, [{"level": 5.0}], state="completed")
    trial = add_trial(database, first, 1)
    upkeep.delete_run(database, files, first, "t", only_frames=False)
    second = make_run(database, [{"level": 5.0}])
    assert second > first
    assert add_trial(database, second, 1) > trial


def test_a_shared_file_stays_until_nothing_uses_it(database, files):
    own, shared, uploaded = files.put([b"own", b"shared", b"uploaded"])
    assert own == hashlib.sha256(b"own").hexdigest()
    first, second = (make_run(database, [{"level": 5.0}], state="completed") for _ in range(2))
    add_trial(database, first, 1, [own, shared, uploaded])
    add_trial(database, second, 1, [shared])
    with database.writing() as db:
        asset = assets.add(db, "u.jpg", uploaded, 8)

    def on_disk():
        return [files.path(sha256).exists() for sha256 in (own, shared, uploaded)]

    upkeep.delete_run(database, files, first, "t", only_frames=True)
    assert on_disk() == [False, True, True]
    assert read(database, "frames", run=first).num_rows == 3
    upkeep.delete_run(database, files, second, "t", only_frames=False)
    upkeep.delete_asset(database, files, asset.id)
    assert on_disk() == [False, False, False]


def test_images_are_thinned_only_once_their_whole_trial_is_scored(database, files):
    hashes = files.put(bytes([number]) for number in range(6))
    run = make_run(database, [{"level": 5.0}, {"level": 6.0}], [detector()])
    add_trial(database, run, 1, hashes[:3])
    add_trial(database, run, 2, hashes[3:])
    score_all(database, most=5)
    after = upkeep.thin(database, files, run, 1, 0)
    assert [files.path(sha256).exists() for sha256 in hashes] == [True, False, False, True, True, True]
    score_all(database)
    upkeep.thin(database, files, run, 1, after)
    assert [files.path(sha256).exists() for sha256 in hashes] == [True, False, False, True, False, False]


def test_a_check_of_the_files_does_not_keep_a_daemon_from_stopping(database, files):
    add_trial(database, make_run(database, [{"level": 5.0}]), 1, files.put([b"frame"]))
    database.closing.set()
    with pytest.raises(OutOfReachError, match="stopping"):
        verifying.verify(database, files, None, None)


def test_the_queue_goes_by_priority_then_by_place(database):
    a, b, c, d = (make_run(database, [{"level": 5.0}], priority=priority, captured=False) for priority in (0, 0, 5, 0))
    with database.writing() as db:
        assert [run["id"] for run in runs.queue(db, "r", ["physical"])] == [c, a, b, d]
        runs.reorder(db, d, None, before=b)
        assert [run["id"] for run in runs.queue(db, "r", ["physical"])] == [c, a, d, b]
        runs.reorder(db, b, None, before=c)
        runs.move(db, a, "start")
        assert [run["id"] for run in runs.queue(db, "r", ["physical"])] == [a, b, c, d]
