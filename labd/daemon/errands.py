"""What only a rig's own daemon can do, and how any other daemon has it done."""

import asyncio
import functools
import inspect
import json
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from typing import Any, Concatenate, cast

from pydantic import TypeAdapter, validate_call
from pydantic_core import to_json
from sqlalchemy import RowMapping

from labd.core.backups import Sha256
from labd.core.conditions import declared_setup
from labd.core.errors import InvalidError, LabdError, NotFoundError
from labd.core.plans import parse_plan
from labd.core.plans.rescore import RescoreSelection
from labd.core.runs import DryRun
from labd.core.schedules import Schedule, ScheduleRequest
from labd.daemon import control, intake, scheduler, status, viewing
from labd.daemon.daemon import Daemon
from labd.daemon.house import House, log
from labd.rig.physical import shape
from labd.store import daemons, errands, fetching, verifying
from labd.store.database import DatabaseDownError

BEAT_S = 1
ANSWER_S = 2 * intake.DESCRIBE_S
_WAITING = ThreadPoolExecutor(32, "errand")


async def dry_run(daemon: Daemon, plan: dict[str, Any]) -> DryRun:
    return (await intake.examine(daemon.house, plan)).forecast


async def submit(daemon: Daemon, plan: dict[str, Any], by: str, key: str | None) -> tuple[int, bool]:
    return await intake.submit(daemon.house, plan, by, key)


async def identify(daemon: Daemon, asked: RescoreSelection) -> intake.Named:
    return await intake.identify(daemon.house, asked)


async def add_schedule(daemon: Daemon, asked: ScheduleRequest, by: str) -> Schedule:
    return await scheduler.add(daemon.house, asked, by)


async def declare_setup(daemon: Daemon, values: dict[str, Any], by: str) -> None:
    house = daemon.house
    await house.database.write(control.declare_setup, house.name, declared_setup(values, shape(house.rig, None)), by)


async def piece(daemon: Daemon, sha256: Sha256, offset: int) -> bytes:
    return await asyncio.to_thread(fetching.piece, daemon.house.files, sha256, offset)


async def intact(daemon: Daemon, hashes: list[Sha256]) -> dict[str, bool]:
    return await asyncio.to_thread(verifying.intact, daemon.house.files, hashes)


_TASKS: dict[str, Callable[..., Awaitable[Any]]] = {
    cast(Any, task).__name__: cast(Any, task)
    for task in (
        *(dry_run, submit, identify, add_schedule, declare_setup, piece, intact),
        *(viewing.live, viewing.picture, viewing.set_light, status.doctor),
    )
}


async def at[**P, T](
    daemon: Daemon, rig: str, task: Callable[Concatenate[Daemon, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Has the daemon of `rig`, which may be this one, do one of `_TASKS`. Give its arguments by position."""
    house = daemon.house
    if rig == house.name:
        return await task(daemon, *args, **kwargs)
    given = json.loads(to_json(args, inf_nan_mode="strings"))
    answer = await asyncio.get_running_loop().run_in_executor(
        _WAITING, errands.ask, house.database, house.name, rig, task.__name__, given, ANSWER_S
    )
    returns = inspect.signature(task).return_annotation
    return cast(T, answer if returns is bytes else TypeAdapter(returns).validate_json(answer))


async def addressed(house: House, document: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The rig that a plan is for, and the plan as it can be sent there."""
    plan = parse_plan(document)
    if not plan.rig:
        return house.name, document
    try:
        rig = await house.database.read(daemons.named, house.name, plan.rig)
    except NotFoundError as error:
        raise InvalidError(f"rig: {error}") from None
    return rig, plan.model_dump(mode="json", exclude_unset=True) | {"rig": rig}


class Desk:
    """Tells the other daemons how this one is, and answers them."""

    def __init__(self, daemon: Daemon) -> None:
        self.daemon, self.house = daemon, daemon.house
        self._answering: dict[int, asyncio.Task[None]] = {}
        self._called = asyncio.Event()

    async def open(self) -> None:
        await self.house.database.write(errands.clear, self.house.name)
        await self.house.database.write(daemons.report, self.house.name, status.own(self.daemon))

    async def serve(self) -> None:
        house = self.house
        if house.database.is_sqlite:  # It has one daemon.
            await asyncio.Event().wait()
        try:
            await asyncio.gather(*map(house.forever, (self._beat, self._listen, self._take)))
        finally:
            for task in list(self._answering.values()):
                task.cancel()
            await asyncio.gather(*self._answering.values(), return_exceptions=True)

    async def _beat(self) -> bool:
        await self.house.database.chat(daemons.report, self.house.name, status.own(self.daemon))
        self._called.set()  # In case a notification was missed.
        await asyncio.sleep(BEAT_S)
        return True

    async def _listen(self) -> bool:
        async with aclosing(self.house.database.notifications()) as heard:
            async for rig in heard:
                if rig == self.house.name:
                    self._called.set()
                elif not rig:
                    self.house.announce_write()
        await asyncio.sleep(BEAT_S)
        return True

    async def _take(self) -> bool:
        await self._called.wait()
        self._called.clear()
        # Forgotten only here, before reading, or a snapshot from just before its answer would have one done twice.
        self._answering = {errand: task for errand, task in self._answering.items() if not task.done()}
        for errand in await self.house.database.read(errands.unanswered, self.house.name, list(self._answering)):
            self._answering[errand["id"]] = asyncio.create_task(self._answer(errand))
        return True

    async def _answer(self, errand: RowMapping) -> None:
        try:
            outcome = await _checked(errand["task"])(self.daemon, *errand["arguments"])
            code, content = errands.OK, outcome if isinstance(outcome, bytes) else to_json(outcome)
        except LabdError as error:
            code, content = error.status, f'rig "{self.house.name}": {error}'.encode()
        except DatabaseDownError:
            code, content = 503, b"the database was out of reach; try again shortly"
        except Exception:
            log.exception("an errand failed", task=errand["task"])
            code, content = 500, f'labd has a bug; the log of the rig "{self.house.name}" has the details'.encode()
        while True:
            with suppress(*DatabaseDownError):
                return await self.house.database.chat(errands.answer, errand["id"], code, content)
            await asyncio.sleep(BEAT_S)


@functools.cache
def _checked(task: str) -> Callable[..., Awaitable[Any]]:
    """It takes its arguments as JSON."""
    return validate_call(config={"arbitrary_types_allowed": True})(_TASKS[task])
