"""A real Dask scheduler with its worker processes, and a real SeaweedFS, all on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.lab import NO_DOWNLOADS, free_port, until

_QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def hosts_of(process):
    """Every address that it listens on or talks to."""
    connections = psutil.Process(process.pid).net_connections()
    return {end.ip for each in connections for end in (each.laddr, each.raddr) if end}


def kill(process):
    process.kill()
    process.wait()


class Dask:
    def __init__(self, folder, environment):
        self.folder, self.port, self.workers, self.scheduler = folder, free_port(), [], None
        self.address = f"tcp://127.0.0.1:{self.port}"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("LABD_", "DASK_"))}
        self._environment = inherited | NO_DOWNLOADS | {name: str(value) for name, value in environment.items()}

    def _start(self, *arguments, cores=None, **environment):
        command = [sys.executable, "-m", "dask", *map(str, arguments), *_QUIET]
        with (self.folder / "dask.log").open("ab") as log:
            process = subprocess.Popen(
                command, env=self._environment | environment, stdout=log, stderr=log, cwd=self.folder
            )
        if cores:
            os.sched_setaffinity(process.pid, cores)
        return process

    def start_scheduler(self):
        self.scheduler = self._start("scheduler", "--port", self.port)

    def add_worker(self, threads=1, **options):
        own = ["--local-directory", self.folder / f"worker-{len(self.workers)}", "--nthreads", threads]
        apart = ["--preload", Path(__file__).with_name("apart.py")]
        self.workers.append(self._start("worker", self.address, "--no-nanny", *own, *apart, **options))

    def joined(self):
        """How many workers ever have."""
        return (self.folder / "dask.log").read_text().count("Registered to:")

    def stop(self):
        for process in filter(None, [*self.workers, self.scheduler]):
            kill(process)


@contextmanager
def run_dask(folder, hidden, **environment):
    """With no worker yet. Its workers cannot read the folder `hidden`."""
    folder.mkdir(parents=True, exist_ok=True)
    cluster = Dask(folder, {"HIDDEN_FOLDER": hidden, **environment})
    try:
        cluster.start_scheduler()
        yield cluster
    finally:
        cluster.stop()


class Seaweed:
    def __init__(self, program, folder):
        self.program, self.folder, self.process = program, folder, None
        parts = ("master", "volume", "filer", "s3")
        ports = set()
        while len(ports) < 2 * len(parts):
            ports.add(free_port())
        self._ports = {f"{part}.port{kind}": ports.pop() for part in parts for kind in ("", ".grpc")}
        key = {"accessKey": "labd", "secretKey": "a-secret-key"}
        identity = {"name": "labd", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"
        self.settings = {"endpoint": endpoint, "bucket": "frames", "access_key": "labd", "secret_key": "a-secret-key"}

    def start(self):
        options = self._ports | {
            "dir": self.folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 32,
            "s3": "true",
            "s3.config": self.folder / "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": self.folder / "s3.sock",
            "filer.localSocket": self.folder / "filer.sock",
        }
        command = [self.program, "server", *(f"-{name}={value}" for name, value in options.items())]
        with (self.folder / "weed.log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder, env={"HOME": self.folder})
        until(lambda: self.process.poll() is not None or listens(self._ports["s3.port"]))
        assert self.process.poll() is None, (self.folder / "weed.log").read_text()[-2000:]


@contextmanager
def run_seaweed(program, folder):
    folder.mkdir(parents=True, exist_ok=True)
    server = Seaweed(program, folder)
    try:
        server.start()
        yield server
    finally:
        if server.process:
            kill(server.process)
