"""What every part of the daemon shares."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import structlog

from labd.core import places
from labd.core.runs import Run
from labd.daemon.alerts import Alerts
from labd.daemon.config import Config
from labd.daemon.executor import Executor
from labd.daemon.stop_requests import StopRequests
from labd.daemon.watchdog import Watchdog
from labd.rig.rig import Rig
from labd.store import fetching
from labd.store.database import Database, DatabaseDownError, describe_error
from labd.store.files import Files

if TYPE_CHECKING:
    from labd.daemon.cluster import Cluster
    from labd.store.bucket import Bucket

LONGEST_BACKOFF_S = 30
log = structlog.get_logger("labd")


class House:
    def __init__(self, config: Config) -> None:
        self.settings, self.folders = config.settings, config.folders
        self.name = config.settings.name
        self.database = Database(config.database_url)
        self.bucket = _bucket(config, self.database)
        self.files = Files(config.settings.data / places.FILES, self.name, self.bucket is not None)
        self.files.fetch = partial(fetching.fetch, self.database, self.files, self.bucket)
        self.rig = Rig(config.settings, config.devices)
        self.executor = Executor(self.files, _cluster(config, self.files), config.settings.checks.silence_s)
        self.alerts = Alerts(config.settings)
        self.watchdog = Watchdog(self.alerts.send, self.name, config.settings.speed)
        self.stop_requests = StopRequests(self.database, self.announce_write)
        self._written = asyncio.Event()

    def announce_write(self) -> None:
        self._written.set()
        self._written = asyncio.Event()

    def next_write(self) -> Callable[[float], Awaitable[None]]:
        """Call this before reading, and await its result after: no commit in between can then be missed."""
        written = self._written

        async def wait(at_most_s: float) -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(at_most_s):
                    await written.wait()

        return wait

    def apply_unstored_state[R: Run](self, run: R) -> R:
        """Return `run` with the stall, pause or cancellation that the database has not recorded."""
        return self.stop_requests.apply_request(self.watchdog.apply_stall(run))

    def backoff_s(self, failures: int) -> float:
        return float(min(2 ** min(failures, 10) / 2, LONGEST_BACKOFF_S) / self.settings.speed)

    async def forever(self, turn: Callable[[], Awaitable[bool]]) -> None:
        """Repeats `turn`: at once if it did some work, else after the next commit or a second."""
        failures = 0
        while True:
            written = self.next_write()
            try:
                self.watchdog.report_recovery(turn.__qualname__)  # A turn that succeeds can last for hours.
                has_worked = await turn()
                self.watchdog.report_progress(turn.__qualname__)
                if not has_worked:
                    await written(1)
                failures = 0
            except Exception as error:
                if not isinstance(error, (*DatabaseDownError, OSError)):
                    log.exception("unexpected error; trying again", task=turn.__qualname__)
                self.watchdog.report_failure(turn.__qualname__, describe_error(error))
                failures += 1
                await asyncio.sleep(max(self.backoff_s(failures), 0.1))


def _bucket(config: Config, database: Database) -> Bucket | None:
    if not config.settings.s3:
        return None
    from labd.store.bucket import Bucket

    return Bucket(config.settings.s3, database)


def _cluster(config: Config, files: Files) -> Cluster | None:
    if not config.settings.dask:
        return None
    from labd.daemon.cluster import Cluster

    return Cluster(config.settings.dask, files, config.folders)
