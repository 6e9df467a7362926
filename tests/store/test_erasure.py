"""Deleted responses are searched for in the raw bytes of the database's files."""

import random
import re
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from labd.core.errors import ConflictError
from labd.daemon import studies as study_service
from labd.daemon.config import load
from labd.daemon.daemon import Daemon
from labd.store import snapshots, studies
from labd.store.schema import study_trials


@contextmanager
def open_house(directory):
    (directory / "labd.toml").write_text('name = "desk"\ndata = "data"')
    with closing(Daemon(load(directory / "labd.toml"))) as daemon:
        yield daemon.house


def create_study(database, participant_count, trial_count, seed=0):
    """Store responses in random order, which splits and rebalances pages. Each response names its participant."""
    with database.writing() as connection:
        fields = {"run": 1, "simulated": True, "plan": {}, "provenance": {}, "cm_per_px": 1, "created_by": "admin"}
        study = studies.create(connection, **fields)
        planned = [
            {"trial": trial, "block": 1, "repeat": 1, "stimulus": 1, "mirrored": False} for trial in range(trial_count)
        ]
        trials = []
        for _ in range(participant_count):
            participant, _ = studies.add_participant(connection, study)
            studies.add_trials(connection, participant, planned)
            trials += [{"participant_id": participant, "trial": trial} for trial in range(trial_count)]
        generator = random.Random(seed)
        generator.shuffle(trials)
        for trial in trials:
            response = {"marker": f"<response of {trial['participant_id']}>", "pad": "x" * generator.randrange(200)}
            studies.update_trial(connection, trial, key=str(trial["trial"]), response=response)
    return study


def find_participants(directory):
    content = b"".join(file.read_bytes() for file in directory.glob("labd.db*"))
    return {int(number) for number in re.findall(rb"<response of (\d+)>", content)}


def dump_responses(database):
    with database.reading() as connection:
        schema = connection.exec_driver_sql("SELECT type, name, sql FROM sqlite_schema ORDER BY name").all()
        return schema, connection.execute(study_trials.select().order_by(*study_trials.primary_key)).all()


@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(trial_count=st.integers(1, 80), order=st.permutations([1, 2, 3, 4, 5, 6]), seed=st.integers(0, 1000))
@example(trial_count=60, order=[2, 5, 3, 1, 6, 4], seed=11)  # With `secure_delete` alone, P2 and P1 stay in the file.
def test_withdrawal_erases_one_participant_and_keeps_the_others(trial_count, order, seed):
    with tempfile.TemporaryDirectory() as directory, open_house(Path(directory)) as house:
        study = create_study(house.database, len(order), trial_count, seed)
        schema, rows = dump_responses(house.database)
        for index, participant in enumerate(order):
            study_service.withdraw_participant(house, study, f"P{participant}")
            remaining = set(order[index + 1 :])
            assert dump_responses(house.database) == (schema, [row for row in rows if row.participant_id in remaining])
            assert find_participants(house.settings.data) == remaining


def test_deleting_a_study_erases_only_its_responses(tmp_path):
    with open_house(tmp_path) as house:
        study = create_study(house.database, 2, 50)
        create_study(house.database, 1, 50)
        study_service.delete(house, study, "admin")
        assert find_participants(tmp_path / "data") == {3}


def test_a_reader_that_blocks_erasure_is_reported_and_a_restart_completes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(study_service, "ERASURE_TIMEOUT_S", 0)
    with open_house(tmp_path) as house:
        study = create_study(house.database, 2, 50)
        with house.database.reading() as connection:
            studies.row(connection, study)
            with pytest.raises(ConflictError, match="restart the daemon"):
                study_service.withdraw_participant(house, study, "P1")
    with open_house(tmp_path):
        assert find_participants(tmp_path / "data") == {2}


def test_responses_deleted_without_secure_delete_reach_no_backup_and_are_erased_at_the_next_start(tmp_path):
    (tmp_path / "backup").mkdir()
    with open_house(tmp_path) as house:
        create_study(house.database, 2, 100)
        with closing(sqlite3.connect(tmp_path / "data/labd.db")) as connection:
            connection.executescript(
                "PRAGMA secure_delete = OFF; PRAGMA foreign_keys = ON; PRAGMA user_version = 0;"
                "DELETE FROM participants WHERE id = 1"
            )
        snapshots.snapshot(house.database, tmp_path / "backup/labd.db")
    assert find_participants(tmp_path / "backup") == {2}
    assert find_participants(tmp_path / "data") == {1, 2}
    with open_house(tmp_path):
        assert find_participants(tmp_path / "data") == {2}
