"""The queue consumers, each turned by hand in a daemon that serves nothing."""

import asyncio
import threading
from contextlib import closing

import pytest
import sqlalchemy as sa

from labd.daemon import kinds
from labd.daemon.compute_lane import ComputeLane
from labd.daemon.config import load
from labd.daemon.daemon import Daemon
from labd.daemon.tenure import Tenure
from labd.store import runs, scorings
from labd.store.database import to_the_end
from tests.store.filling import add_trial, detector, make_run

MEDIA_RUN = {"kind": "media", "captured": False, "plan": {"kind": "media", "files": ["asset:1"]}}
PROVENANCE = {"seed": 1, "pinned": {}}


def open_daemon(directory):
    (directory / "labd.toml").write_text('name = "r"\nmin_free_gb = 0.01\n')
    return closing(Daemon(load(directory / "labd.toml")))


@pytest.fixture
def daemon(tmp_path):
    with open_daemon(tmp_path) as opened:
        yield opened


async def test_a_stored_plan_that_no_longer_validates_fails_and_does_not_block_the_queue(daemon):
    database = daemon.house.database
    run_id = make_run(database, [{"file": "a"}], provenance=PROVENANCE, **MEDIA_RUN | {"plan": {"renamed": 1}})
    lane = ComputeLane(daemon.house)
    await lane.turn()
    run = await database.read(runs.get, run_id)
    assert (run.state, '"renamed"' in run.message) == ("failed", True)
    assert not await lane.turn()


async def test_a_computed_run_gives_way_to_one_of_a_higher_priority(daemon, monkeypatch):
    database = daemon.house.database
    started = asyncio.Event()

    async def work_forever(_):
        started.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(kinds.of("media"), "carry_out", work_forever)
    slow_id = make_run(database, [{"file": "a"}], provenance=PROVENANCE, **MEDIA_RUN)
    turn = asyncio.create_task(ComputeLane(daemon.house).turn())
    await started.wait()
    urgent_id = make_run(database, [{"file": "b"}], provenance=PROVENANCE, priority=1000, **MEDIA_RUN)
    await turn
    assert f"gives way to run {urgent_id}" in (await database.read(runs.get, slow_id)).message
    assert [run["id"] for run in await database.read(runs.queue, "r", ["media"])] == [urgent_id, slow_id]


async def test_scoring_goes_by_priority_and_counts_the_backlog_of_a_cancelled_run(daemon):
    database = daemon.house.database
    fields = [{"state": "cancelled", "captured": False}, {"state": "scoring"}, {"state": "running", "captured": False}]
    fields.append({"state": "scoring", "priority": 1000})
    cancelled, rescored, capturing, urgent = (
        make_run(database, [{"level": 5.0}], [detector()], **row) for row in fields
    )
    for run_id in (cancelled, rescored, capturing, urgent):
        add_trial(database, run_id, 1, "ab")
    assert [request.run for request in await database.read(scorings.owed, "r")] == [
        urgent,
        capturing,
        rescored,
        cancelled,
    ]
    assert await database.read(scorings.count_pending, "r") == 8


async def test_the_rig_is_lent_in_the_order_of_the_requests(daemon):
    order = []

    async def borrow(number):
        await asyncio.sleep(0.003 * number)
        async with daemon.rig_lane.borrowed():
            order.append(number)
            await asyncio.sleep(0.03)

    await asyncio.gather(*map(borrow, range(8)))
    assert order == list(range(8))


async def test_a_write_that_fails_after_its_caller_is_cancelled_logs_no_traceback(caplog):
    may_fail = threading.Event()

    def fail():
        may_fail.wait()
        raise OSError("read-only")

    caller = asyncio.create_task(to_the_end(fail))
    await asyncio.sleep(0)
    caller.cancel()
    await asyncio.sleep(0.01)
    may_fail.set()
    with pytest.raises(asyncio.CancelledError):
        await caller
    assert caplog.records == []


def test_after_a_connection_reset_the_daemon_takes_its_lock_back_from_its_own_session(tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("LABD_DATABASE", postgres.new_database())
    with open_daemon(tmp_path) as daemon:
        lock: Tenure = daemon._tenure
        stale_session = lock._session  # The server keeps it, as after a reset that only the client saw.
        lock._session = None
        lock._beat()
        with pytest.raises(sa.exc.OperationalError):
            stale_session.execute(sa.select(1))
        stale_session.close()
