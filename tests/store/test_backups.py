"""Backups and restores, through the API of a daemon whose lanes the tests stand in for."""

import random
from contextlib import closing
from datetime import timedelta

import pytest
import sqlalchemy as sa

from labd.client.backup import back_up
from labd.core.clock import now
from labd.core.errors import ConflictError, InvalidError, NotFoundError
from labd.core.places import file_path
from labd.daemon.completion import finish_run
from labd.store import backup_leases, holds, runs, schema, scorings, snapshots, spool, upkeep, verifying
from labd.store.database import Database
from labd.store.files import Files
from labd.store.migrate import migrate
from tests.store.filling import add_trial, detector, make_run, score_all

STEP_COUNT = 8
FRAME_COUNT = 3


@pytest.fixture
def target(tmp_path):
    """An empty store to restore into."""
    files = Files(tmp_path / "target")
    files.prepare()
    with closing(Database(f"sqlite:///{tmp_path}/target.db")) as database:
        migrate(database)
        yield database, files


def list_contents(files):
    return {path.read_bytes() for path in files.every()}


def run_maintenance(database, files):
    """Return the number of files that were pruned as orphans."""
    pruned_count = spool.settle(database, files, grace_s=0)
    while spool.discard(database, files, None):
        pass
    return pruned_count


def capture_step(database, files, run_id):
    with database.reading() as db:
        step = runs.steps_ok(db, run_id) + 1
    if step <= STEP_COUNT:
        add_trial(database, run_id, step, files.put(f"{step}.{index}".encode() for index in range(FRAME_COUNT)))


def score_and_thin(database, files, run_id, max_frame_count):
    """Read each frame's image before scoring it, as a worker does."""
    with database.reading() as db:
        for request in scorings.owed(db, "r"):
            for frame in scorings.unscored(db, request, 0, max_frame_count):
                files.read(frame["sha256"])
    score_all(database, most=max_frame_count)
    upkeep.thin(database, files, run_id, 1, 0)


def make_completed_run(house, contents):
    run_id = make_run(house.database, [{"level": 5.0}], state="completed")
    hashes = house.files.put(contents)
    add_trial(house.database, run_id, 1, hashes)
    return run_id, hashes


@pytest.mark.parametrize("seed", range(4))
def test_a_backup_at_a_random_moment_of_a_thinned_sweep_restores_to_a_run_that_completes(api, target, tmp_path, seed):
    generator = random.Random(seed)
    database = api.house.database
    files = api.house.files
    conditions = [{"level": float(step)} for step in range(STEP_COUNT)]
    run_id = make_run(database, conditions, [detector()], state="scoring", keep_frames=1)

    def advance_sweep(_=None):
        score_and_thin(database, files, run_id, generator.randint(1, 3 * FRAME_COUNT))
        for _ in range(generator.randint(1, 2)):
            capture_step(database, files, run_id)
        if generator.random() < 0.5:
            assert run_maintenance(database, files) == 0

    for _ in range(generator.randint(0, 2)):
        advance_sweep()
    api.before_request = advance_sweep
    assert back_up(api.connection, tmp_path / "backup").lost == []

    snapshots.restore(tmp_path / "backup", *target)
    for _ in range(STEP_COUNT):
        capture_step(*target, run_id)
    score_and_thin(*target, run_id, STEP_COUNT * FRAME_COUNT)
    with target[0].writing() as db:
        finish_run(db, run_id)
        run = runs.get(db, run_id)
    expected_contents = {f"{step}.0".encode() for step in range(1, STEP_COUNT + 1)}
    assert (run.state, run.progress.scorings_done) == ("completed", STEP_COUNT * FRAME_COUNT)
    assert list_contents(target[1]) == expected_contents

    for _ in range(STEP_COUNT):
        capture_step(database, files, run_id)
    score_and_thin(database, files, run_id, STEP_COUNT * FRAME_COUNT)
    assert run_maintenance(database, files) == 0
    assert list_contents(files) == expected_contents


def test_a_run_that_is_deleted_during_a_backup_is_restored_with_its_frames_and_checkpoint(api, target, tmp_path):
    house = api.house
    run_id, _ = make_completed_run(house, [b"frame"])
    with house.database.writing() as db:
        holds.add(db, run_id, house.files.put([b"checkpoint"]), checkpoint=True)

    def delete_run(path):
        if path == "/v1/backup/models":
            upkeep.delete_run(house.database, house.files, run_id, "t", only_frames=False)
            run_maintenance(house.database, house.files)

    api.before_request = delete_run
    back_up(api.connection, tmp_path / "backup")
    snapshots.restore(tmp_path / "backup", *target)
    assert list_contents(target[1]) == {b"frame", b"checkpoint"}
    run_maintenance(house.database, house.files)
    assert list_contents(house.files) == set()


def test_a_backup_whose_lease_expired_fails_and_leaves_the_previous_backup(api, tmp_path):
    house = api.house
    back_up(api.connection, tmp_path / "backup")
    previous_database = (tmp_path / "backup/labd.db").read_bytes()
    run_id, _ = make_completed_run(house, [b"frame"])

    def expire_and_delete(path):
        if path == "/v1/backup/models":
            with house.database.writing() as db:
                db.execute(schema.backup_leases.update().values(renewed_at=now() - timedelta(minutes=11)))
            upkeep.delete_run(house.database, house.files, run_id, "t", only_frames=True)

    api.before_request = expire_and_delete
    with pytest.raises(ConflictError, match="lease expired"):
        back_up(api.connection, tmp_path / "backup")
    assert (tmp_path / "backup/labd.db").read_bytes() == previous_database


def test_a_lease_is_active_only_within_ten_minutes_of_its_renewal(database):
    with database.writing() as db:
        backup_leases.renew_lease(db, "key")
        assert backup_leases.has_active_lease(db)
        for offset_minutes, expected in [(-9, True), (-11, False), (365 * 24 * 60, False)]:
            db.execute(schema.backup_leases.update().values(renewed_at=now() + timedelta(minutes=offset_minutes)))
            assert backup_leases.has_active_lease(db) is expected
        backup_leases.renew_lease(db, "another key")
        assert db.scalars(sa.select(schema.backup_leases.c.key)).all() == ["another key"]


def test_a_restore_skips_damaged_files_and_the_next_backup_repairs_them(api, target, tmp_path):
    directory = tmp_path / "backup"
    _, [corrupt, missing, _] = make_completed_run(api.house, [b"corrupt", b"missing", b"intact"])
    back_up(api.connection, directory)
    file_path(directory / "files", corrupt).write_bytes(b"corrupT")
    file_path(directory / "files", missing).unlink()
    (directory / "models.json").write_text("{")

    with pytest.raises(snapshots.IncompleteRestoreError, match="1 files, but 3 others") as raised:
        snapshots.restore(directory, *target, models_directory=tmp_path / "restored models")
    assert all(name in str(raised.value) for name in (corrupt, missing, "models.json"))
    assert list_contents(target[1]) == {b"intact"}
    assert set(verifying.verify(*target, None, None).missing) == {corrupt, missing}

    backup = back_up(api.connection, directory)
    assert (backup.fetched, backup.repaired, backup.lost) == (1, 2, [])
    assert {path.read_bytes() for path in directory.glob("files/??/*")} == {b"corrupt", b"missing", b"intact"}


def test_a_file_that_the_store_has_lost_is_reported_and_keeps_its_row(api, target, tmp_path):
    _, [sha256] = make_completed_run(api.house, [b"frame"])
    api.house.files.path(sha256).unlink()
    assert back_up(api.connection, tmp_path / "backup").lost == [sha256]
    with pytest.raises(snapshots.IncompleteRestoreError, match=sha256):
        snapshots.restore(tmp_path / "backup", *target)


@pytest.mark.parametrize("size_bytes", [0, 10, 20_000])
def test_a_truncated_database_is_refused_by_name_and_replaced_by_the_next_backup(api, target, tmp_path, size_bytes):
    directory = tmp_path / "backup"
    make_completed_run(api.house, [b"frame"])
    back_up(api.connection, directory)
    (directory / "labd.db").write_bytes((directory / "labd.db").read_bytes()[:size_bytes])
    with pytest.raises(InvalidError, match=r"labd\.db is corrupt"):
        snapshots.restore(directory, *target)
    back_up(api.connection, directory)
    assert snapshots.restore(directory, *target) == 1


def test_weights_are_backed_up_and_restored_without_replacing_a_file(api, target, tmp_path):
    models_directory = api.house.folders.models
    models_directory.mkdir()
    expected = {"café #1 100%.pt": b"weights", "own.cfg": b"cfg", "own.names": b"names"}
    for name, content in (expected | {"labd.toml": b"secret"}).items():
        (models_directory / name).write_bytes(content)
    back_up(api.connection, tmp_path / "backup")
    with pytest.raises(NotFoundError):
        api.connection.content("/v1/backup/models/labd.toml")
    (models_directory / "own.cfg").unlink()
    back_up(api.connection, tmp_path / "backup")

    restored_directory = tmp_path / "restored models"
    restored_directory.mkdir()
    (restored_directory / "own.names").write_bytes(b"newer")
    with pytest.raises(snapshots.IncompleteRestoreError, match=r"own\.names differs"):
        snapshots.restore(tmp_path / "backup", *target, models_directory=restored_directory)
    assert {path.name: path.read_bytes() for path in restored_directory.iterdir()} == expected | {"own.names": b"newer"}
