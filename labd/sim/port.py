"""A serial device on a pty, behind a link that keeps its name as a by-id link does."""

import math
import os
import random
import select
import termios
import threading
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from labd.sim.ledger import Ledger

POLL_S = 0.02
GARBAGE_SHARE = 0.25
LINK = "lux"


class Instrument(Protocol):
    baud: int | None
    """At any other speed it is heard as noise. None if it cannot be checked."""
    settings: dict[str, str | float]
    """Its table in the settings file, without the port."""
    due: float
    """When it will next speak unasked."""

    def restart(self, now: float) -> None: ...

    def exchange(self, heard: bytes, now: float) -> bytes:
        """What it says, given what has arrived since the last call."""


def garble(data: bytes, share: float, rng: random.Random) -> bytes:
    """Line noise: this share of the bytes turns to nonsense, and the end may be lost."""
    noisy = bytearray(data)
    for at in rng.sample(range(len(data)), math.ceil(len(data) * share)):
        noisy[at] ^= rng.randrange(0x80, 0x100)
    return bytes(noisy[: rng.choice((None, math.ceil(len(data) / 2)))])


class Port:
    def __init__(self, folder: Path, instrument: Instrument, ledger: Ledger, seed: int) -> None:
        self._link, self._instrument, self._ledger = folder / LINK, instrument, ledger
        self._random = random.Random(f"{seed} port")
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._master: int | None = None
        self._was_open = False

    @contextmanager
    def running(self) -> Iterator[None]:
        self.plug()
        thread = threading.Thread(target=self._run, name=LINK)
        thread.start()
        try:
            yield
        finally:
            self._stopped.set()
            thread.join()
            self.unplug()

    def plug(self) -> None:
        with self._lock:
            self._master, slave = os.openpty()
            tty.setraw(slave)
            self._link.unlink(missing_ok=True)
            self._link.symlink_to(os.ttyname(slave))
            os.close(slave)
            os.set_blocking(self._master, False)

    def unplug(self) -> None:
        with self._lock:
            self._link.unlink(missing_ok=True)
            if self._master is not None:
                os.close(self._master)
            self._master, self._was_open = None, False

    def reset(self) -> None:
        with self._lock:
            self._instrument.restart(time.monotonic())

    def _run(self) -> None:
        while not self._stopped.is_set():
            with self._lock:
                master = self._master
                is_open = master is not None and self._serve(master)
            if is_open and master is not None:
                with suppress(OSError):  # Unplugged meanwhile.
                    select.select([master], [], [], min(max(self._instrument.due - time.monotonic(), 0), POLL_S))
            else:
                self._stopped.wait(POLL_S / 2)

    def _serve(self, master: int) -> bool:
        """Returns whether a client has the port open."""
        try:
            heard = os.read(master, 4096)
        except BlockingIOError:
            heard = b""
        except OSError:
            self._was_open = False
            return False
        if not self._was_open:
            self._was_open = True
            self._instrument.restart(time.monotonic())
        wrong_speed = self._check_speed(master)
        said = self._instrument.exchange(heard, time.monotonic())
        if said and not self._ledger.find("sensor_silent"):
            noise = 1 if wrong_speed else GARBAGE_SHARE if self._ledger.find("sensor_garbage") else 0
            with suppress(OSError):  # The client has gone, or has let the buffer fill up.
                os.write(master, garble(said, noise, self._random) if noise else said)
        return True

    def _check_speed(self, master: int) -> bool:
        """Returns whether the client has set another speed than the instrument's."""
        attributes = termios.tcgetattr(master)
        if self._instrument.baud:
            return bool(attributes[tty.OSPEED] != getattr(termios, f"B{self._instrument.baud}"))
        # A pty refuses 7E1 unless something else changes with it. This leaves the speed to change at the next open.
        if attributes[tty.OSPEED] != termios.B38400:
            attributes[tty.ISPEED] = attributes[tty.OSPEED] = termios.B38400
            termios.tcsetattr(master, termios.TCSANOW, attributes)
        return False
