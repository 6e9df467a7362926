"""A schedule that falls due while something is away. The scheduler is turned by hand, so nothing hangs on timing."""

import asyncio
import shutil
import sys
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest

from labd.core.clock import now
from labd.daemon.config import load
from labd.daemon.daemon import Daemon
from labd.daemon.scheduler import Scheduler
from labd.store import events, runs, schedules
from labd.store.database import DatabaseDownError

SETTINGS = 'name = "desk"\nmin_free_gb = 0.01\n[cameras.cam]\ndriver = "uvc"\ndevice = "sim:absent.sock"\n'
LEAP_DAY = {"rig": "desk", "cron": "0 0 29 2 *", "submitted_by": "test"}


@contextmanager
def house_on(url, folder, monkeypatch):
    monkeypatch.setenv("LABD_DATABASE", url)
    (folder / "labd.toml").write_text(SETTINGS)
    with closing(Daemon(load(folder / "labd.toml"))) as daemon:
        yield daemon.house


async def of_schedules(house):
    return [event for event in await house.database.read(events.since, 0) if event.run is None]


async def test_after_an_outage_of_any_length_there_is_exactly_one_run(tmp_path, monkeypatch, postgres):
    with house_on(postgres.new_database(), tmp_path, monkeypatch) as house:
        database, scheduler = house.database, Scheduler(house)
        postgres.stop()
        try:
            with pytest.raises(DatabaseDownError):
                await scheduler.turn()
            due = now()
        finally:
            postgres.start()
        made = await database.write(schedules.create, plan={"sweep": {}}, next_at=due, late_s=1e-3, **LEAP_DAY)
        await scheduler.turn()
        assert len(await database.read(runs.listing)) == 1

        # The database goes away again between the run's commit and the schedule's.
        await database.write(schedules.delete, made.id)
        await database.write(schedules.create, **made.model_dump() | {"late_s": 3600})
        await scheduler.turn()
        assert (len(await database.read(runs.listing)), await of_schedules(house)) == (1, [])
        assert (await database.read(schedules.listing, "desk"))[0].next_at > now()


async def test_a_lost_worker_is_waited_for_and_a_bad_plan_is_not(tmp_path, monkeypatch):
    with house_on(f"sqlite:///{tmp_path}/labd.db", tmp_path, monkeypatch) as house:
        scheduler, plan = Scheduler(house), {"sweep": {}, "detectors": "absent.pt"}
        await house.database.write(schedules.create, plan=plan, next_at=now(), late_s=3600, **LEAP_DAY)
        try:
            with monkeypatch.context() as broken:
                broken.setattr(sys, "executable", shutil.which("false"))
                await scheduler.turn()
            await asyncio.sleep(1.1 * house.backoff_s(0))
            await scheduler.turn()
        finally:
            await house.executor.close()
        delayed, missed = await of_schedules(house)
        assert (delayed.kind, missed.kind) == ("delayed", "missed")
        assert "the worker process ended" in delayed.message
        assert "absent.pt" in missed.message


async def test_a_clock_that_was_a_year_ahead_does_not_silence_a_schedule(tmp_path, monkeypatch):
    with house_on(f"sqlite:///{tmp_path}/labd.db", tmp_path, monkeypatch) as house:
        fields = LEAP_DAY | {"cron": "0 22 * * *", "plan": {"sweep": {}}, "late_s": 60}
        await house.database.write(schedules.create, next_at=now() + timedelta(days=365), **fields)
        await Scheduler(house).turn()
        [schedule] = await house.database.read(schedules.listing, "desk")
        assert timedelta(0) < schedule.next_at - now() <= timedelta(hours=25)
