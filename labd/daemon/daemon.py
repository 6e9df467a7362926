"""Starts the daemon's parts, and stops them in order."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from labd.core import places
from labd.core.errors import LabdError
from labd.daemon import heap
from labd.daemon.announcer import UNCLEAN_RESTART, Announcer
from labd.daemon.compute_lane import ComputeLane
from labd.daemon.config import Config
from labd.daemon.house import House, log
from labd.daemon.rig_lane import RigLane
from labd.daemon.scheduler import Scheduler
from labd.daemon.scoring_lane import ScoringLane
from labd.daemon.sessions import SessionStore
from labd.daemon.storekeeper import Storekeeper
from labd.daemon.tenure import Tenure
from labd.store import events
from labd.store.bucket_change import check_bucket_change
from labd.store.database import DatabaseDownError, describe_error
from labd.store.erasure import erase_earlier_deletions
from labd.store.migrate import migrate
from labd.store.permissions import restrict_store
from labd.store.tokens import new_secret

RUNNING_MARKER = "running"
"""A file in the data directory that only a clean stop removes."""


class Daemon:
    def __init__(self, config: Config, restoring: bool = False) -> None:
        """Takes the rig and readies the store, or raises a `LabdError` that says why not."""
        self.house = house = House(config)
        self.rig_lane = RigLane(house)
        self.storekeeper = Storekeeper(house)
        self.sessions = SessionStore(house.settings.data / places.SESSIONS)
        self.failure: BaseException | None = None
        self._tenure = Tenure(house)
        self._tasks: list[asyncio.Task[None]] = []
        try:
            house.settings.data.mkdir(parents=True, exist_ok=True)
            for chmod_error in restrict_store(house.settings.data, house.database.sqlite_file):
                log.warning("other users may be able to read the store: chmod failed", cause=str(chmod_error))
            self._tenure.take()
            migrate(house.database, data_directory=house.settings.data)
            try:
                erase_earlier_deletions(house.database)
            except (*DatabaseDownError, sqlite3.OperationalError) as error:
                log.warning("deleted responses may remain on disk until the next start", cause=describe_error(error))
            house.files.prepare()
            if not restoring:
                check_bucket_change(house.database, house.files, house.bucket)
                house.files.claim(house.database.id, house.bucket.place if house.bucket else None)
            given = os.environ.get("LABD_TOKEN", "").strip()
            self.token_file = None if given else house.settings.data / places.TOKEN
            self.admin_token = _kept_token(self.token_file) if self.token_file else given
        except (*DatabaseDownError, OSError) as error:
            self.close()
            raise LabdError(f"cannot open the store: {getattr(error, 'orig', error)}") from None
        except BaseException:
            self.close()
            raise

    @property
    def alive(self) -> bool:
        return bool(self._tasks) and not any(task.done() for task in self._tasks)

    @asynccontextmanager
    async def running(
        self, stop: Callable[[], None], *more: Callable[[], Coroutine[Any, Any, None]]
    ) -> AsyncIterator[None]:
        """`stop` is called if the daemon cannot go on. `more` are further parts, which never end."""
        house, loop = self.house, asyncio.get_running_loop()
        house.database.on_write = lambda: loop.call_soon_threadsafe(house.announce_write)
        announcer = Announcer(house, await house.database.read(events.latest))
        await house.database.write(events.add, house.name, None, "started", "the daemon has started")
        running_marker = house.settings.data / RUNNING_MARKER
        if running_marker.exists():
            message = "the daemon did not stop cleanly: it was killed, or the machine lost power. Its runs go on"
            await house.database.write(events.add, house.name, None, UNCLEAN_RESTART, message)
        running_marker.touch()
        house.alerts.start()
        parts = self.rig_lane, ComputeLane(house), ScoringLane(house), Scheduler(house), self.storekeeper, announcer
        self._tasks = [asyncio.create_task(house.forever(part.turn)) for part in parts]
        self._tasks += [
            asyncio.create_task(part()) for part in (heap.tend, announcer.watch_stalls, self._tenure.keep, *more)
        ]

        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled():
                self.failure = task.exception()
                stop()

        for task in self._tasks:
            task.add_done_callback(ended)
        try:
            yield
        finally:
            house.database.closing.set()
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
            # If another daemon has the rig, its lamp is not ours to switch.
            leaving = house.rig.close() if self.failure else self.rig_lane.close()
            await asyncio.gather(leaving, house.executor.close(), house.alerts.close())
            if not self.failure:
                running_marker.unlink(missing_ok=True)
            house.database.on_write = lambda: None
            log.info("the daemon has stopped")

    def close(self) -> None:
        self._tenure.release()
        self.house.database.close()
        if self.house.bucket:
            self.house.bucket.close()


def _kept_token(file: Path) -> str:
    file.touch(0o600)
    if not file.read_text().strip():
        file.write_text(f"{new_secret()}\n")
    return file.read_text().strip()
