"""Faults of the store during a sweep: the state, health, log, alert and lamp, and then the data."""

import sqlite3
from contextlib import closing, contextmanager

import psutil
import psycopg
import pytest

from tests.audit import mislabelled
from tests.lab import serve_bench, until
from tests.webhook import run_webhook

PLAN = {"sweep": {"level": [45, 75]}, "repeats": 15, "frames": 1, "cameras": "lifecam"}
STEPS = list(range(1, 31))


@contextmanager
def serve_with_webhook(directory, **environment):
    with run_webhook() as webhook:
        settings = {"alerts": [webhook.alert_url], "heartbeat_url": webhook.heartbeat_url, "checks": {"silence_s": 5}}
        with serve_bench(directory, environment, settings, speed=20) as served:
            served.webhook = webhook
            yield served


@pytest.fixture(scope="module")
def on_sqlite(tmp_path_factory):
    with serve_with_webhook(tmp_path_factory.mktemp("sqlite")) as served:
        yield served


@pytest.fixture(scope="module")
def on_postgres(tmp_path_factory, postgres):
    with serve_with_webhook(tmp_path_factory.mktemp("postgres"), LABD_DATABASE=postgres.new_database()) as served:
        yield served


@contextmanager
def lock_sqlite(served):
    with closing(sqlite3.connect(served.folder / "data/labd.db", timeout=60)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def limit_file_size(served):
    """Stands for a full disk: the kernel refuses writes beyond an offset that only the log stays under."""
    daemon = psutil.Process(served.process.pid)
    limits = daemon.rlimit(psutil.RLIMIT_FSIZE)
    daemon.rlimit(psutil.RLIMIT_FSIZE, (len(served.log()) + 50_000, limits[1]))
    try:
        yield
    finally:
        daemon.rlimit(psutil.RLIMIT_FSIZE, limits)


@contextmanager
def make_postgres_read_only(served):
    server_url, _, name = served.environment["LABD_DATABASE"].rpartition("/")

    def set_read_only(value):
        with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
            connection.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")
            connection.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])

    set_read_only("on")
    try:
        yield
    finally:
        set_read_only("off")


def wait_for_stall_alert_and_safe_lamp(served, run):
    until(lambda: [alert for alert in served.webhook.find_alerts(f"run {run.id}") if "is stalled" in alert["title"]])
    until(lambda: served.http.get("/healthz").status_code == 503)
    until(lambda: served.bench.control.state().level == 0)


def assert_complete(served, run):
    until(lambda: served.http.get(f"/v1/runs/{run.id}").json().get("state") == "completed")
    assert sorted(served.lab.trials(run=run, status="ok").step) == STEPS
    assert mislabelled(served, run) == []
    until(lambda: [alert for alert in served.webhook.find_alerts(f"run {run.id}") if "going again" in alert["title"]])
    until(lambda: served.http.get("/healthz").status_code == 200)


@pytest.mark.parametrize(
    ("fixture", "inject_fault", "cause"),
    [
        ("on_sqlite", lock_sqlite, "blocking a write"),
        ("on_sqlite", limit_file_size, "disk I/O error"),
        ("on_postgres", make_postgres_read_only, "read-only transaction"),
    ],
)
def test_a_database_that_cannot_be_written_stalls_the_run_and_loses_nothing(request, fixture, inject_fault, cause):
    served = request.getfixturevalue(fixture)
    run = served.under_way(PLAN)
    with inject_fault(served):
        wait_for_stall_alert_and_safe_lamp(served, run)
        until(lambda: run.refresh().state == "stalled" and cause in run.message)
        assert cause in served.log()
    assert_complete(served, run)


def test_an_unreachable_database_stalls_the_run_and_loses_nothing(on_postgres, postgres):
    served = on_postgres
    run = served.under_way(PLAN)
    postgres.stop()
    try:
        wait_for_stall_alert_and_safe_lamp(served, run)
        assert served.http.get("/healthz").json()["checks"]["database"] is False
        assert served.http.get("/v1/runs").status_code == 503
        assert "out of reach" in served.log()
    finally:
        postgres.start()
    assert_complete(served, run)
    until(lambda: "was out of reach for" in served.log())


def test_a_cancellation_takes_effect_while_the_database_cannot_be_written(on_postgres):
    served = on_postgres
    run = served.under_way(PLAN | {"repeats": 500})
    with make_postgres_read_only(served):
        until(lambda: "read-only" in (served.http.get(f"/v1/runs/{run.id}").json().get("message") or ""))
        assert run.cancel().state == "cancelled"
        until(lambda: served.lab.rig().run is None and served.bench.control.state().level == 0)
    until(lambda: served.http.get(f"/v1/runs/{run.id}").json().get("finished_at"))
    assert run.refresh().state == "cancelled"


def test_heartbeats_and_an_alert_after_a_crash_but_not_after_a_clean_stop(on_sqlite):
    served = on_sqlite
    until(lambda: served.webhook.heartbeat_count >= 2)
    served.kill()
    served.start()
    until(lambda: served.webhook.find_alerts("has restarted after a crash"))
    assert served.stop() == 0
    assert not (served.folder / "data/running").exists()
    assert "secret-path" not in served.log()
    served.start()
