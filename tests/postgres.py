"""A throwaway Postgres server, on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.lab import free_port

PASSWORD = "a-database-password"


def programs():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, folder):
        self.folder, self.port, self._numbers = folder, free_port(), itertools.count()
        self._user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root.
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--username=labd", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")

    def _run(self, program, *arguments):
        command = [programs() / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "-l", self.folder / "log", "-o", options)

    def stop(self):
        """As a crash would: with no checkpoint."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self):
        name, server = f"labd{next(self._numbers)}", f"postgresql://labd:{PASSWORD}@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


@contextmanager
def run_postgres():
    with tempfile.TemporaryDirectory(prefix="labd-postgres-") as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()
