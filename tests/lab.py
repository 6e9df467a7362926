"""Runs `labd serve` for a test, and talks to it as users do."""

import json
import os
import random
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import tomli_w

from labd.client import Lab
from tests.bench import run_bench

TOKEN = "a-test-token"
NO_DOWNLOADS = dict.fromkeys(["HTTPS_PROXY", "https_proxy"], "http://127.0.0.1:1")
"""A closed port, so that no test can make a daemon reach beyond this machine."""


def free_port():
    """It stays free while its server starts or is down: the kernel hands out only higher ones, and other tests none."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_768)
        with suppress(OSError), socket.socket(socket.AF_UNIX) as claim, socket.create_server(("127.0.0.1", port)):
            claim.bind(f"\0labd-test-port-{port}")
            claim.detach()  # Held until this process ends.
            return port


def until(condition, seconds=200):
    """The first true value of `condition`. A daemon's worker gives way to all else, so it may be very slow."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.03)
    return value


def soon(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def edit_settings(path, drop=(), **changes):
    table = {key: value for key, value in tomllib.loads(path.read_text()).items() if key not in drop}
    path.write_text(tomli_w.dumps(table | changes))


class Served:
    def __init__(self, settings, environment):
        self.settings, self.folder, self.port = Path(settings), Path(settings).parent, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        own = {"LABD_TOKEN": TOKEN, "LABD_URL": self.url, "XDG_STATE_HOME": self.folder / "state", "COLUMNS": 200}
        own |= NO_DOWNLOADS
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LABD_")}
        self.environment = {name: str(value) for name, value in (inherited | own | environment).items() if value}
        self.lab = Lab(self.url, TOKEN)
        self.http = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=200, trust_env=False
        )
        self.process = self.bench = None

    def start(self, wait=True):
        command = [sys.executable, "-m", "labd", "serve", "--config", self.settings, "--port", str(self.port)]
        with (self.folder / "serve.log").open("ab") as log:
            self.process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        if wait:
            until(self.answers)

    def answers(self):
        assert self.process.poll() is None, self.log()
        try:
            return self.http.get("/healthz")
        except httpx.TransportError:
            return None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.kill()

    def log(self):
        return (self.folder / "serve.log").read_text()

    def cli(self, *arguments, input=None, **environment):
        command = [sys.executable, "-m", "labd", *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment | environment, input=input, capture_output=True, text=True, timeout=200
        )

    def cli_json(self, *arguments):
        done = self.cli(*arguments, "--json")
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def finish(self, plan, state="completed", seconds=200):
        """Submits a plan, or takes a run, and waits for its end."""
        run = self.lab.submit(plan) if isinstance(plan, dict) else plan
        run.follow(seconds, progress=False)
        assert run.state == state, (run, run.events())
        return run

    def reach(self, run, state):
        def arrived():
            assert run.refresh().state == state or not run.finished_at, (run, run.events())
            return run.state == state

        until(arrived)
        return run

    def under_way(self, plan):
        """Submits a plan, and waits for its first good step. If the run must not end next, it needs hundreds."""
        run = self.lab.submit(plan)
        until(lambda: run.refresh().progress.steps_ok)
        return run


@contextmanager
def serve(settings, **environment):
    """Keywords are environment variables. A traceback in the daemon's log fails the test."""
    served = Served(settings, environment)
    with served.lab, served.http:
        try:
            served.start()
            yield served
        finally:
            served.stop()
    assert "Traceback" not in served.log(), served.log()


@contextmanager
def serve_bench(folder, environment=None, settings=None, drop=(), **options):
    """A virtual bench, with a daemon on it."""
    with run_bench(folder, **options) as bench:
        edit_settings(bench.settings, drop, **{"min_free_gb": 0.01, **(settings or {})})
        with serve(bench.settings, **environment or {}) as served:
            served.bench = bench
            yield served


@contextmanager
def serve_no_devices(folder, settings=None, **environment):
    folder.mkdir(parents=True, exist_ok=True)
    table = {"name": "desk", "data": "data", "min_free_gb": 0.01, **(settings or {})}
    (folder / "labd.toml").write_text(tomli_w.dumps(table))
    with serve(folder / "labd.toml", **environment) as served:
        yield served
