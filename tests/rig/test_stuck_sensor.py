"""A sensor that sticks at the worst moment. With no daemon, so that it can stick at that very one."""

from contextlib import closing
from dataclasses import replace

import pytest

from labd.analysis.tables import whole
from labd.daemon import intake
from labd.daemon.config import load
from labd.daemon.daemon import Daemon
from labd.rig import visits
from labd.rig.flaws import StallError
from labd.rig.job import Job
from labd.rig.physical import PhysicalRun
from labd.store import runs, trials
from labd.store.query import Query
from labd_drivers.device import DeviceError
from tests.bench import run_bench
from tests.lab import edit_settings
from tests.rig.readings import misread

PLAN = {"sweep": {"color": ["saturated-red", "blue"]}, "frames": 1}


async def carry_on(physical, until=None):
    """As its lane would, since a loaded machine can stall a run too. Returns whether it stalled for `until`."""
    for _ in range(20):
        try:
            await physical.attempt()
            return False
        except (StallError, DeviceError) as error:
            if until and str(error).startswith(until):
                return True
    pytest.fail("the run gets nowhere")


async def test_a_sweep_of_colours_stalls_and_stores_no_lux_until_the_sensor_moves_again(tmp_path, monkeypatch):
    monkeypatch.delenv("LABD_DATABASE", raising=False)
    with run_bench(tmp_path, speed=20) as bench:
        edit_settings(bench.settings, min_free_gb=0.01)
        with closing(Daemon(load(bench.settings))) as daemon:
            house, database = daemon.house, daemon.house.database
            run, _ = await intake.submit(house, PLAN, "test")
            await database.write(runs.move, run, "start")

            def stick_once_the_reference_is_stored():
                with database.reading() as db:
                    if trials.reference(db, run, 1):
                        bench.control.fire("sensor_stuck", seconds=600)
                        database.on_write = lambda: None

            database.on_write = stick_once_the_reference_is_stored
            physical = PhysicalRun(Job(run, house.rig, database, house.files, house.watchdog))
            try:
                assert await carry_on(physical, until="sensor fault: it stays at")
                assert await carry_on(physical, until="sensor fault: it stays at")
                assert await database.read(runs.steps_ok, run) == 0
                bench.control.heal()
                await carry_on(physical)
            finally:
                await house.rig.close()
            frames = await database.read(whole, Query("frames", house.settings.timezone))
        assert set(frames.color) == {"saturated-red", "blue"}
        assert misread(bench, frames) == []


async def test_a_search_that_a_stuck_reading_ended_too_high_labels_no_frame(tmp_path, monkeypatch):
    search = visits.aim

    async def astray(rig, start, target, still):
        monkeypatch.setattr(visits, "aim", search)
        found = await search(rig, start, target + rig.tolerance.count_lux, still)
        held = {name: [replace(each, lux=target) for each in own] for name, own in found.seen.readings.items()}
        return replace(found, seen=replace(found.seen, readings=held))

    monkeypatch.setattr(visits, "aim", astray)
    monkeypatch.delenv("LABD_DATABASE", raising=False)
    with run_bench(tmp_path, speed=20) as bench:
        edit_settings(bench.settings, min_free_gb=0.01)
        with closing(Daemon(load(bench.settings))) as daemon:
            house = daemon.house
            run, _ = await intake.submit(house, {"sweep": {"color": "lime", "lux": 15}, "frames": 1}, "test")
            await house.database.write(runs.move, run, "start")
            try:
                await carry_on(PhysicalRun(Job(run, house.rig, house.database, house.files, house.watchdog)))
            finally:
                await house.rig.close()
            frames = await house.database.read(whole, Query("frames", house.settings.timezone, {"run": [str(run)]}))
    assert frames.lux_measured.tolist() == pytest.approx([15, 15], abs=0.43)
