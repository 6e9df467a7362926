"""Opens SQLite or Postgres, and runs functions in transactions."""

import asyncio
import json
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Concatenate

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.core.errors import InvalidError
from labd.store.schema import identity

DatabaseDownError = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)
"""What a database raises that is unreachable, locked, full or read-only, and so may come back."""

_CHANNEL = "labd"
_POSTGRES: dict[str, Any] = {
    "connect_timeout": 5,
    "tcp_user_timeout": 30_000,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
}


class Database:
    def __init__(self, url: str) -> None:
        try:
            parsed = sa.make_url(url)
        except sa.exc.ArgumentError, ValueError:
            raise InvalidError("database: this is not a URL such as postgresql://user:password@host/labd") from None
        self.on_write: Callable[[], object] = lambda: None
        """Called after each commit, in the thread that made it."""
        self.closing = threading.Event()
        """Tells threads that are waiting for another daemon to give up."""
        pool: dict[str, Any] = {"pool_size": 8, "max_overflow": 48, "hide_parameters": True}
        pool["json_serializer"] = partial(json.dumps, ensure_ascii=False)  # So that tags can be searched as text.
        self.is_sqlite = parsed.get_backend_name() == "sqlite"
        self.sqlite_file: Path | None = None
        if self.is_sqlite and parsed.database not in {None, "", ":memory:"}:
            self.sqlite_file = Path(str(parsed.database)).absolute()
            self.engine = sa.create_engine(parsed, connect_args={"timeout": 60, "check_same_thread": False}, **pool)
            sa.event.listen(self.engine, "connect", _configure_sqlite)
        elif parsed.get_backend_name() in {"postgresql", "postgres"}:
            parsed = parsed.set(drivername="postgresql+psycopg")
            self.engine = sa.create_engine(parsed, connect_args=_POSTGRES, pool_pre_ping=True, **pool)
        else:
            raise InvalidError("database: labd needs a SQLite file (sqlite:///PATH) or Postgres (postgresql://...)")

    @cached_property
    def id(self) -> str:
        """Drawn when it was made, and the same at any address."""
        with self.reading() as db:
            return str(db.execute(sa.select(identity.c.own)).scalar_one())

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A snapshot, which blocks no writer."""
        with self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            if self.is_sqlite:
                # Taking the lock at the first write instead would fail, not wait, if another writer came between.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
        self.on_write()

    @contextmanager
    def chatting(self) -> Iterator[Connection]:
        """For what daemons tell each other in Postgres: it wakes no lane, and need not outlive a crash."""
        with self.engine.begin() as connection:
            connection.exec_driver_sql("SET LOCAL synchronous_commit = off")
            yield connection

    async def chat[**P](
        self, change: Callable[Concatenate[Connection, P], None], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        def run() -> None:
            with self.chatting() as connection:
                change(connection, *args, **kwargs)

        await asyncio.to_thread(run)

    async def notifications(self) -> AsyncGenerator[str]:
        """What any daemon passes to `notify`, until the connection is lost."""
        import psycopg

        url = self.engine.url.set(drivername="postgresql").render_as_string(hide_password=False)
        with suppress(psycopg.OperationalError):
            async with await psycopg.AsyncConnection.connect(url, autocommit=True, **_POSTGRES) as connection:
                await connection.execute(f"LISTEN {_CHANNEL}")
                async for notice in connection.notifies():
                    yield notice.payload

    async def read[**P, T](
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def run() -> T:
            with self.reading() as connection:
                return query(connection, *args, **kwargs)

        return await asyncio.to_thread(run)

    async def write[**P, T](
        self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def run() -> T:
            with self.writing() as connection:
                return change(connection, *args, **kwargs)

        return await to_the_end(run)

    def close(self) -> None:
        self.engine.dispose()


def describe_error(error: BaseException) -> str:
    """Return the message for a failure, with the driver's own words for a database error and without its SQL."""
    if not isinstance(error, DatabaseDownError):
        return str(error) or type(error).__name__
    cause = str(getattr(error, "orig", error)).partition("\n")[0]
    return f"the database is out of reach or cannot be written: {cause}"


def notify(db: Connection, rig: str = "") -> None:
    """Wakes, at the commit, that rig's daemon for an errand; or with no rig, the lanes of every daemon."""
    db.execute(sa.select(sa.func.pg_notify(_CHANNEL, rig)))


async def to_the_end[T](work: Callable[[], T]) -> T:
    """Runs `work` in a thread. A cancelled caller still waits for it, so that no write lands behind its back."""
    future = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        # Not `asyncio.shield`, which logs a traceback if `work` fails after its caller was cancelled.
        await asyncio.wait([future])
    except asyncio.CancelledError:
        await asyncio.gather(future, return_exceptions=True)
        raise
    return future.result()


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
