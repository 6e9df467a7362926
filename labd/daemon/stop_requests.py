"""Pauses and cancellations take effect at once, and are stored as soon as the database can be written."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection

from labd.core.errors import ConflictError, NotFoundError
from labd.core.runs import FINISHED, Run, State
from labd.store.database import Database, DatabaseDownError

RETRY_INTERVAL_S = 0.5
WRITE_TIMEOUT_S = 10
"""How long a caller waits for a write that is blocked by a lock."""


@dataclass(frozen=True)
class _StopRequest:
    state: State
    actor: str
    task: asyncio.Task[None]


class StopRequests:
    def __init__(self, database: Database, on_request: Callable[[], None]) -> None:
        self._database = database
        self._on_request = on_request
        self._pending: dict[int, _StopRequest] = {}

    def __contains__(self, run_id: int) -> bool:
        return run_id in self._pending

    async def submit(
        self, run_id: int, actor: str, state: State, change: Callable[[Connection, int, str], None]
    ) -> None:
        """Apply `change`, which leads to `state`. If the database does not take it now, keep it and retry."""
        first_attempt = asyncio.create_task(self._database.write(change, run_id, actor))
        await asyncio.wait([first_attempt], timeout=WRITE_TIMEOUT_S)
        if first_attempt.done() and not isinstance(first_attempt.exception(), DatabaseDownError):
            return first_attempt.result()
        if (earlier := self._pending.get(run_id)) and earlier.state is State.CANCELLED:
            first_attempt.cancel()
            return None

        async def store() -> None:
            attempt = first_attempt
            try:
                while True:
                    try:
                        return await attempt
                    except ConflictError, NotFoundError:  # The run has ended, or an earlier request was stored first.
                        return None
                    except DatabaseDownError:
                        await asyncio.sleep(RETRY_INTERVAL_S)
                        attempt = asyncio.create_task(self._database.write(change, run_id, actor))
            finally:
                if self._pending.get(run_id) is request:
                    del self._pending[run_id]

        request = self._pending[run_id] = _StopRequest(state, actor, asyncio.create_task(store()))
        if earlier:
            earlier.task.cancel()
        self._on_request()
        return None

    def apply_request[R: Run](self, run: R) -> R:
        """Return `run` in the state that was requested for it, if that is not stored yet."""
        if not (request := self._pending.get(run.id)) or run.state in FINISHED:
            return run
        message = f"{request.state} by {request.actor}; this is stored once the database can be written"
        return run.model_copy(update={"state": request.state, "message": message})
