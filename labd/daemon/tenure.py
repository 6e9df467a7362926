"""One daemon to a rig, and a heartbeat on its database."""

import asyncio
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from labd.core.build import BUILD_ID
from labd.core.errors import ConflictError
from labd.daemon.house import House
from labd.store import daemons, events
from labd.store.database import DatabaseDownError, describe_error

BEAT_S = 1
WATCHDOG_SUBJECT = "rig lock"
_END_STALE_SESSIONS = sa.text(
    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = :name"
)
_NOTICE_A_DEAD_PC = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3, "user_timeout": 30_000}
"""Or after a power cut Postgres would keep the rig's lock for two hours, and the daemon could not start."""


class Tenure:
    """The operating system drops these locks when their process dies, so a crash leaves none behind."""

    def __init__(self, house: House) -> None:
        self.house = house
        self._held = ExitStack()
        self._session: sa.Connection | None = None
        self._key = daemons.lock_key(house.name)
        self._session_name = daemons.build_session_name(BUILD_ID)

    def take(self) -> None:
        database = self.house.database
        paths = [self.house.settings.data / "lock"]
        if database.is_sqlite:
            paths.append(Path(f"{database.engine.url.database}.lock"))
        try:
            for path in paths:
                self._held.enter_context(FileLock(path, timeout=0.5, thread_local=False))
        except Timeout:
            raise self._taken() from None
        self._beat()
        if self._session:
            # After taking the lock, so that of two daemons that start together at least one sees the other.
            daemons.check_peer_builds(self._session, BUILD_ID)

    async def keep(self) -> None:
        """Ends, with an error, only if another daemon took the rig while Postgres was restarting."""
        house = self.house
        down_since = None
        while True:
            await asyncio.sleep(BEAT_S / min(house.settings.speed, 5))
            try:
                await asyncio.to_thread(self._beat)
                if down_since:
                    message = f"the database was out of reach for {time.monotonic() - down_since:.0f} s"
                    await house.database.write(events.add, house.name, None, "database", message)
                down_since = None
                house.watchdog.report_progress(WATCHDOG_SUBJECT)
            except DatabaseDownError as error:
                down_since = down_since or time.monotonic()
                house.watchdog.report_failure(WATCHDOG_SUBJECT, describe_error(error))

    def release(self) -> None:
        self._hang_up()
        self._held.close()

    def _beat(self) -> None:
        if self.house.database.is_sqlite:
            return
        try:
            if self._session is None:
                self._session = self.house.database.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
                # After a connection reset, the server may still hold this daemon's earlier session, and its lock.
                self._session.execute(_END_STALE_SESSIONS, {"name": self._session_name})
                self._session.execute(sa.select(sa.func.set_config("application_name", self._session_name, False)))
                if not self._session.scalar(sa.select(sa.func.pg_try_advisory_lock(self._key))):
                    raise self._taken()
                for name, value in _NOTICE_A_DEAD_PC.items():
                    self._session.exec_driver_sql(f"SET tcp_{name} = {value}")
            self._session.execute(sa.select(1))
        except BaseException:
            self._hang_up()
            raise

    def _hang_up(self) -> None:
        session, self._session = self._session, None
        if session:
            with suppress(*DatabaseDownError):
                session.invalidate()
                session.close()

    def _taken(self) -> ConflictError:
        what = (
            "its data folder or its SQLite file; several rigs need Postgres"
            if self.house.database.is_sqlite
            else "or its data folder"
        )
        return ConflictError(f'another labd is already serving the rig "{self.house.name}", {what}')
