"""Deleting a run is atomic, and excludes the actions that need its images."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from labd.core.errors import ConflictError, NotFoundError
from labd.daemon import control
from labd.store import runs, spool, upkeep
from tests.store.filling import NOON, add_trial, detector, make_run

ACTIONS = {
    "redo": ("completed", lambda db, run_id: control.redo(db, run_id, "t", None)),
    "resume": ("failed", lambda db, run_id: control.resume(db, run_id, "t")),
    "rescore": ("completed", lambda db, run_id: control.rescore(db, run_id, "t", [(detector(), None)], "r")),
}


class SimulatedKillError(BaseException):
    pass


@pytest.mark.parametrize("only_frames", [False, True])
def test_of_a_delete_and_a_concurrent_action_exactly_one_succeeds(database, files, only_frames):
    """The action is sent after the delete's first commit, and then before it."""
    for name, (state, action) in ACTIONS.items():
        run_id = make_run(database, [{"level": 5.0}], state=state, started_at=NOON)
        [sha256] = files.put([name.encode()])
        add_trial(database, run_id, 1, [sha256])
        committed = threading.Event()
        database.on_write = committed.set
        with ThreadPoolExecutor() as pool, files.guard:
            deletion = pool.submit(upkeep.delete_run, database, files, run_id, "t", only_frames)
            assert committed.wait(30)
            with pytest.raises(ConflictError if only_frames else NotFoundError), database.writing() as db:
                action(db, run_id)
        deletion.result()
        assert not files.path(sha256).exists()

        run_id = make_run(database, [{"level": 5.0}], state=state, started_at=NOON)
        add_trial(database, run_id, 1, files.put([name.encode()]))
        with ThreadPoolExecutor() as pool, database.writing() as db:
            action(db, run_id)
            deletion = pool.submit(upkeep.delete_run, database, files, run_id, "t", only_frames)
        with pytest.raises(ConflictError, match="cancel it first"):
            deletion.result()
        assert files.path(sha256).exists()


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_kill_during_a_delete_leaves_the_whole_run_or_nothing(database, files, is_committed):
    run_id = make_run(database, [{"level": 5.0}], state="completed")
    add_trial(database, run_id, 1, files.put([b"first", b"second"]))
    spool.settle(database, files, grace_s=0)

    def kill(*_):
        raise SimulatedKillError

    if is_committed:
        database.on_write = kill
    else:
        sa.event.listen(database.engine, "commit", kill, once=True)
    with pytest.raises(SimulatedKillError):
        upkeep.delete_run(database, files, run_id, "t", only_frames=False)
    database.on_write = lambda: None

    while spool.discard(database, files, None):
        pass
    with database.reading() as db:
        outcome = len(runs.listing(db)), len(list(files.every())), upkeep.deleted_images(db, run_id)
    assert outcome == ((0, 0, 0) if is_committed else (1, 2, 0))
