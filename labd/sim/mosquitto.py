"""A real Mosquitto broker of the bench's own, on the bench's loopback address."""

import asyncio
import getpass
import os
import shutil
import subprocess

from labd.sim.folder import PAIRED_IDENTITY, Identity, write_whole
from labd.sim.options import BenchError

PORT = 1883
CONFIGURATION, PASSWORDS = "mosquitto.conf", "mosquitto.passwords"


def program() -> str | None:
    return shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/local/sbin")


class Mosquitto:
    def __init__(self, identity: Identity) -> None:
        if not (found := program()):
            raise BenchError("--hub zigbee2mqtt needs the broker Mosquitto; on Debian: apt-get install mosquitto")
        self._folder = identity.folder
        # It must not outlive a bench that is killed, or the next one would find its port taken.
        self._command = ["setpriv", "--pdeathsig", "TERM", found, "-c", CONFIGURATION]
        lines = [f"listener {PORT} {identity.host}", f"password_file {PASSWORDS}", f"user {getpass.getuser()}"]
        lines += ["set_tcp_nodelay true", "log_type error", "log_type information", "connection_messages false"]
        write_whole(self._folder / CONFIGURATION, "\n".join([*lines, "log_timestamp false", ""]), 0o644)
        write_whole(self._folder / PASSWORDS, f"{PAIRED_IDENTITY}:{identity.keys[PAIRED_IDENTITY]}\n")
        subprocess.run(["mosquitto_passwd", "-U", PASSWORDS], cwd=self._folder, check=True, capture_output=True)

    async def start(self) -> None:
        # In a session of its own, so that Ctrl-C stops the bench first.
        self._process = await asyncio.create_subprocess_exec(
            *self._command, cwd=self._folder, stderr=subprocess.PIPE, start_new_session=True
        )
        assert self._process.stderr
        said = []
        async for line in self._process.stderr:
            if line.rstrip().endswith(b" running"):
                return
            said.append(line.decode(errors="replace").strip())
        await self._process.wait()
        raise OSError(0, f"Mosquitto says: {said[-1] if said else 'nothing'}")

    async def stop(self) -> None:
        if self._process.returncode is None:
            self._process.terminate()
        await self._process.communicate()
