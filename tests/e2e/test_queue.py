"""The queue, its windows and its schedules."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from labd.client import LabdError
from tests.audit import mislabelled
from tests.lab import soon, until

SHORT = {"sweep": {}, "frames": 1, "cameras": "lifecam"}
LONG = SHORT | {"sweep": {"level": [45, 75]}, "repeats": 1000}


def test_runs_go_by_priority_and_place_and_one_that_waits_for_its_time_holds_nobody_up(shared_bench):
    lab, first = shared_bench.lab, shared_bench.under_way(LONG)
    late, a, b, urgent = (lab.submit(SHORT | more) for more in ({"start_at": soon(3600)}, {}, {}, {"priority": 5}))
    assert shared_bench.cli("move", b.id, "--before", a.id).returncode == 0
    assert [run.id for run in lab.runs("queued")] == [urgent.id, late.id, b.id, a.id]
    asked_at, left_s, starts_at = datetime.now(UTC), first.refresh().time_left_s, lab.dry_run(SHORT).starts_at
    assert starts_at > asked_at + timedelta(seconds=0.9 * min(left_s, first.refresh().time_left_s))
    first.cancel()
    shared_bench.finish(a)
    assert urgent.refresh().started_at < b.refresh().started_at < a.started_at
    assert late.refresh().state == "queued"
    late.cancel()


def test_pause_frees_the_rig_resume_goes_on_and_cancel_leaves_the_light_safe(shared_bench):
    run = shared_bench.under_way(LONG).pause()
    until(lambda: shared_bench.bench.control.state().level == 0)
    done = run.refresh().progress.steps_ok
    shared_bench.finish(SHORT)
    assert run.refresh().progress.steps_ok == done
    with pytest.raises(LabdError, match=r"cannot confirm run \d+: it is paused"):
        run.confirm()
    run.resume()
    until(lambda: run.refresh().progress.steps_ok > done + 2)
    assert run.cancel().state == "cancelled"
    until(lambda: shared_bench.bench.control.state().level == 0)
    assert mislabelled(shared_bench, run) == []


def test_a_repeated_idempotency_key_makes_one_run(shared_bench):
    plan = SHORT | {"start_at": soon(3600)}
    with ThreadPoolExecutor(6) as pool:
        assert len({run.id for run in pool.map(lambda _: shared_bench.lab.submit(plan, key="k"), range(6))}) == 1
    with pytest.raises(LabdError, match="another plan"):
        shared_bench.lab.submit(SHORT, key="k")
    shared_bench.lab.submit(plan, key="k").cancel()


def test_at_stop_by_a_run_parks_until_its_next_window(shared_bench):
    for open_s in (3, 12, 48):  # On a busy machine a short window can close before the run has had its turn.
        local = datetime.now().astimezone()
        opens, closes = ((local + timedelta(seconds=offset)).strftime("%H:%M:%S") for offset in (-120, open_s))
        run = shared_bench.lab.submit(LONG | {"start_at": opens, "stop_by": closes})
        until(lambda run=run: run.refresh().not_before > datetime.now(UTC))
        if run.started_at:
            break
        run.cancel()
    assert run.state == "queued"
    assert timedelta(hours=22) < run.not_before - local < timedelta(hours=25)
    until(lambda: shared_bench.bench.control.state().level == 0)
    run.cancel()


def test_a_plan_too_large_for_the_disk_is_refused_unless_it_keeps_few_frames(shared_bench):
    huge = {"sweep": {}, "repeats": 100_000, "frames": 1000}
    with pytest.raises(LabdError, match="keep_frames"):
        shared_bench.lab.dry_run(huge)
    assert shared_bench.lab.dry_run(huge | {"keep_frames": 0}).disk_bytes < 10**8


def test_keep_frames_deletes_images_and_keeps_their_numbers(scoring_bench):
    served = scoring_bench
    run = served.finish({"sweep": {"level": [55, 70]}, "frames": 3, "keep_frames": 1, "detectors": "yolo11n"})
    replies = [served.http.get(f"/v1/frames/{frame}/image") for frame in served.lab.frames(run=run).frame]
    assert [reply.status_code for reply in replies] == [200, 410, 410] * 4
    assert served.lab.detections(run=run).frame.nunique() == 12
    with pytest.raises(LabdError, match=f"8 of run {run.id}'s images"):
        run.rescore("yolo11n")


def test_after_downtime_a_schedule_makes_one_run_or_says_that_it_missed(shared_bench, tmp_path):
    served, earlier = shared_bench, {run.id for run in shared_bench.lab.runs()}
    (tmp_path / "plan.yaml").write_text("name: nightly\nsweep: {}\nframes: 1\n")
    local = datetime.now().astimezone()
    for ago in (timedelta(minutes=10), timedelta(hours=5)):
        due = local - ago
        assert served.cli("schedule", "add", f"{due.minute} {due.hour} * * *", tmp_path / "plan.yaml").returncode == 0
    served.stop()
    with closing(sqlite3.connect(served.folder / "data/labd.db")) as db, db:
        db.execute("UPDATE schedules SET next_at = datetime(next_at, '-3 days') || '.000000'")
    served.start()
    until(lambda: "schedule 2 made no run: the daemon was down" in served.log())
    [run] = [run for run in served.lab.runs() if run.id not in earlier]
    assert (run.name, run.submitted_by) == ("nightly", "schedule 1 (admin)")
    served.finish(served.lab.run(run.id))
    until(lambda: all(datetime.fromisoformat(s["next_at"]) > local for s in served.http.get("/v1/schedules").json()))
    assert served.cli("schedule", "remove", 1).returncode == 0
    assert served.cli("schedule", "list").stdout.count("nightly") == 1
