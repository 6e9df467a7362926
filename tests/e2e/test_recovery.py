"""Nobody is there. `benchmarks.soak` is the long form."""

import json
import os
import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.audit import mislabelled
from tests.cluster.servers import listens
from tests.lab import serve_bench, serve_no_devices, until
from tests.soak import soak
from tests.webhook import run_webhook

PLAN = {"sweep": {"level": [45, 75]}, "repeats": 8, "frames": 1, "cameras": "lifecam"}
ENDLESS = PLAN | {"repeats": 500}
FILLABLE_DISK = """
import os, shutil
usage = shutil.disk_usage
shutil.disk_usage = lambda path: usage(path)._replace(free=0) if os.path.exists(os.environ["FULL"]) else usage(path)
"""
"""For the daemon's Python, since other programs fill and empty the real disk at any moment."""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recovery")
    (folder / "sitecustomize.py").write_text(FILLABLE_DISK)
    environment = {"PYTHONPATH": folder, "FULL": folder / "bench/full"}
    safe = {"level": 20, "color": "saturated-red"}
    with serve_bench(folder / "bench", environment, {"safe": safe}, speed=20) as started:
        yield started


def stalls(run, cause):
    until(lambda: run.refresh().state == "stalled" and cause in run.message)


def goes_on(run):
    before = run.progress.steps_ok
    until(lambda: run.refresh().state == "running" and run.progress.steps_ok > before + 3)
    run.cancel()


def test_kills_and_faults_lose_nothing_and_count_nothing_twice(tmp_path, database_url, with_yolo):
    soak(tmp_path / "bench", with_yolo | {"LABD_DATABASE": database_url}, steps=24, kills=4, faults=0.03)


@pytest.mark.parametrize(
    ("fault", "device"),
    [
        ("gateway_reboot", "gateway"),
        ("camera_unplugged", "lifecam"),
        ("camera_hung", "lifecam"),
        ("sensor_unplugged", "lux"),
    ],
)
def test_a_lost_device_stalls_the_run_until_it_is_back(served, fault, device):
    run = served.under_way(ENDLESS)
    served.bench.control.fire(fault, seconds=600)
    stalls(run, device)
    served.bench.control.heal()
    goes_on(run)
    hashes, logged = served.lab.frames(run=run).sha256, served.bench.truth().by_sha256()
    assert not any(logged[sha256][0].auto for sha256 in hashes)
    assert mislabelled(served, run) == []


def test_a_run_that_gives_up_does_not_stop_the_queue_and_can_be_resumed(tmp_path):
    with serve_bench(tmp_path, settings={"checks": {"give_up_s": 6}}, speed=20) as served:
        served.bench.control.fire("camera_unplugged", seconds=600)
        doomed, other = (served.lab.submit({"sweep": {}, "cameras": camera}) for camera in ("lifecam", "ausdom"))
        assert "no progress" in served.finish(doomed, "failed").message
        served.finish(other)
        served.bench.control.heal()
        served.finish(doomed.resume())


def test_low_disk_pauses_capture_in_one_stall_until_there_is_room(served):
    run = served.under_way(ENDLESS)
    (served.folder / "full").touch()
    stalls(run, "disk")
    time.sleep(2)  # Several attempts.
    assert [event.kind for event in run.events() if event.kind in {"running", "stalled"}][-2:] == ["running", "stalled"]
    assert sum("min_free_gb" in event.message for event in run.events()) == 1
    (served.folder / "full").unlink()
    goes_on(run)


def test_sigterm_leaves_the_configured_safe_light_and_the_run_goes_on_at_the_next_start(served):
    run = served.under_way(PLAN)
    assert served.stop() == 0
    until(lambda: round(served.bench.control.state().level) == 20)
    until(lambda: served.bench.control.state().color == pytest.approx((0.66, 0.32), abs=0.01))
    served.start()
    assert mislabelled(served, served.finish(run)) == []


def test_a_second_daemon_cannot_take_the_rig(tmp_path, database_url):
    with serve_no_devices(tmp_path / "desk", LABD_DATABASE=database_url) as served:
        (elsewhere := tmp_path / "labd.toml").write_text('name = "desk"\n')
        for settings in (served.settings, elsewhere):
            refused = served.cli("serve", "--config", settings, "--port", 0)
            assert (refused.returncode, "already serving" in refused.stderr) == (1, True)


def test_alerts_events_and_metrics_tell_of_a_prompt_a_long_stall_and_the_end(tmp_path):
    with (
        run_webhook() as webhook,
        serve_bench(tmp_path / "bench", settings={"alerts": [webhook.alert_url]}, speed=20) as served,
    ):
        received = webhook.alerts
        plan = PLAN | {"name": "night", "manual": {"patch": "none"}, "repeats": 2}
        run = served.reach(served.lab.submit(plan), "waiting")
        served.bench.control.fire("sensor_unplugged", seconds=600)
        run.confirm()
        until(lambda: len(received) == 2)
        metrics = served.http.get("/metrics").text
        assert 'labd_runs{state="stalled"} 1.0' in metrics
        assert 'labd_device_failed{device="lux"} 1.0' in metrics
        served.bench.control.heal()

        kinds = []
        with served.http.stream("GET", "/v1/events", params={"run": run.id}, headers={"Last-Event-ID": "0"}) as stream:
            for line in stream.iter_lines():
                kinds += [json.loads(line[5:])["kind"]] if line.startswith("data:") else []
                if "completed" in kinds:
                    break
        assert list(dict.fromkeys(kinds)) == ["queued", "running", "waiting", "stalled", "scoring", "completed"]
        until(lambda: len(received) == 4)
        endings = ["needs a person", "is stalled", "is going again", "completed"]
        titles = [f'labd bench: run 1 "night" (simulated) {end}' for end in endings]
        messages = {alert["title"]: alert["message"] for alert in received}
        assert list(messages) == titles
        assert messages[titles[-1]].startswith("4 of 4 steps ok, 4 frames")
        assert all(json.loads(line)["timestamp"] for line in served.log().splitlines())
        assert "secret-path" not in served.log() + run.refresh().model_dump_json()


def test_systemd_hears_that_the_daemon_is_ready_and_alive_and_can_stop_it_as_it_starts(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{(name := f'labd-test-{os.getpid()}')}")
        systemd.settimeout(30)
        with serve_no_devices(tmp_path, NOTIFY_SOCKET=f"@{name}") as served:
            assert [systemd.recv(100), systemd.recv(100)] == [b"READY=1", b"WATCHDOG=1"]
            served.stop()
            served.start(wait=False)
            until(lambda: listens(served.port))
            assert served.stop() == 0


def test_requests_that_wait_hold_up_nothing_else(served):
    http = served.http
    with (
        ThreadPoolExecutor(12) as pool,
        closing(sqlite3.connect(served.folder / "data/labd.db", timeout=60)) as db,
    ):
        db.execute("BEGIN IMMEDIATE")
        waiting = [pool.submit(http.post, "/v1/tokens", json={"name": f"t{number}"}) for number in range(12)]
        time.sleep(0.5)
        assert http.get("/v1/runs", timeout=20).status_code == 200
    assert {each.result().status_code for each in waiting} == {201}
