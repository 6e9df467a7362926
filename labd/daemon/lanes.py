"""What the rig and compute lanes share: one run at a time, retried through stalls, until it ends or is taken away."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, RowMapping

from labd.core.clock import daily_window, now
from labd.core.errors import ConflictError, LabdError, NotFoundError
from labd.core.runs import ACTIVE, State
from labd.daemon.completion import end_run_early
from labd.daemon.executor import WorkerLostError
from labd.daemon.house import House, log
from labd.rig.flaws import StallError
from labd.store import runs
from labd.store.database import DatabaseDownError, describe_error
from labd.store.files import OutOfReachError
from labd_drivers.device import DeviceError, SetupError


@dataclass(frozen=True)
class Work:
    """What a lane does for one run."""

    attempt: Callable[[], Awaitable[None]]
    """Does the rest of the run. It is called again after a failure that may pass."""
    get_idle_s: Callable[[], float]
    """Returns the time since the run last made progress."""
    get_silence_s: Callable[[], float] | None = None
    """Returns the time since the attempt last showed any activity, to reveal one that hangs without an error."""
    make_safe: Callable[[], Awaitable[None]] | None = None
    """Leaves the hardware safe during a lasting stall."""
    find_preempting_run: Callable[[], Awaitable[int | None]] | None = None


async def list_startable_runs(house: House, kinds: Collection[str]) -> list[RowMapping]:
    """A run that was active when the daemon stopped comes first."""
    return [
        run
        for run in await house.database.read(runs.queue, house.name, kinds)
        if run["id"] not in house.stop_requests and (not run["not_before"] or run["not_before"] <= now())
    ]


async def next_run(house: House, kinds: Collection[str]) -> RowMapping | None:
    return next(iter(await list_startable_runs(house, kinds)), None)


async def carry_out(house: House, run: int, work: Work) -> None:
    try:
        stored = await house.database.write(_claim, house, run)
    except DatabaseDownError as error:
        house.watchdog.report_start_failure(run, describe_error(error))
        raise
    house.watchdog.report_start(run)
    if not stored:
        return
    closes = _closing_time(house, stored)
    preempting_run = None
    working = asyncio.create_task(_persist(house, run, work))
    try:
        while not working.done() and not (closes and now() >= closes) and run not in house.stop_requests:
            written = asyncio.ensure_future(house.next_write()(0.5))
            try:
                with suppress(*DatabaseDownError):
                    if await house.database.read(runs.state, run) not in ACTIVE:
                        return
                    if work.find_preempting_run and (preempting_run := await work.find_preempting_run()):
                        break
                await asyncio.wait([working, written], return_when=asyncio.FIRST_COMPLETED)
            finally:
                written.cancel()
    except NotFoundError:
        return
    finally:
        working.cancel()
        await asyncio.wait([working])
        house.watchdog.forget(run)
        outcome = None if working.cancelled() else working.exception()
    if outcome:
        raise outcome
    if preempting_run:
        await house.database.write(
            runs.try_move, run, "requeue", f"it gives way to run {preempting_run}, which has a higher priority"
        )
    elif closes and run not in house.stop_requests:
        await house.database.write(_park, house, stored)


def _claim(db: Connection, house: House, run: int) -> RowMapping | None:
    runs.try_move(db, run, "requeue", "the daemon was restarted")
    stored = runs.row(db, run)
    if stored["plan"].get("stop_by"):
        # Its turn may have come only after its window had closed.
        opens, closes = _window(house, stored)
        if closes and (closes <= opens or opens > now()):
            _park(db, house, stored)
            return None
    return stored if runs.try_move(db, run, "start") else None


def _window(house: House, stored: RowMapping) -> tuple[datetime, datetime | None]:
    plan, zone = stored["plan"], house.settings.timezone
    return daily_window(plan.get("start_at"), plan["stop_by"], stored["created_at"], now(), zone)


def _closing_time(house: House, stored: RowMapping) -> datetime | None:
    return _window(house, stored)[1] if stored["plan"].get("stop_by") else None


def _park(db: Connection, house: House, stored: RowMapping) -> None:
    if runs.state(db, stored["id"]) not in {State.QUEUED, *ACTIVE}:
        return
    opens, closes = _window(house, stored)
    if closes and closes <= opens:
        rest = {name: value for name, value in stored["plan"].items() if name not in {"start_at", "stop_by"}}
        runs.move(db, stored["id"], "pause", f"stopped by {stored['plan']['stop_by']}; resume it to go on", plan=rest)
    else:
        until = opens.astimezone(house.settings.timezone)
        runs.move(db, stored["id"], "park", f"parked until {until:%a %H:%M}", not_before=opens)


async def _run_attempt(house: House, run: int, work: Work) -> None:
    """Run one attempt, and report it as stalled for as long as it is silent."""
    attempt = asyncio.ensure_future(work.attempt())
    limit_s = house.settings.checks.silence_s
    was_silent = is_safe = False
    try:
        while not (await asyncio.wait([attempt], timeout=1))[0]:
            silence_s = work.get_silence_s() if work.get_silence_s else 0
            if silence_s > limit_s:
                cause = f"nothing has happened for over {limit_s:g} s; the database or the disk may be blocking a write"
                house.watchdog.report_failure(run, cause, silence_s)
                if work.make_safe and not is_safe and house.watchdog.needs_safe_light(run):
                    await work.make_safe()
                    is_safe = True
            elif was_silent:
                house.watchdog.report_recovery(run)
                is_safe = False
            was_silent = silence_s > limit_s
    finally:
        attempt.cancel()
        await asyncio.wait([attempt])
        error = None if attempt.cancelled() else attempt.exception()
    if error:
        raise error


async def _persist(house: House, run: int, work: Work) -> None:
    failures, trouble = 0, None
    while True:
        try:
            if trouble:
                house.watchdog.report_failure(run, trouble)
                if work.make_safe and house.watchdog.needs_safe_light(run):
                    await work.make_safe()
                # Still stalled means that the last attempt got nowhere.
                failures = failures + 1 if await house.database.read(runs.state, run) == State.STALLED else 0
                await house.database.write(runs.try_move, run, "stall", trouble)
                await asyncio.sleep(house.backoff_s(failures))
            await _run_attempt(house, run, work)
            return house.watchdog.report_progress(run)
        except DatabaseDownError as error:
            trouble = describe_error(error)
            house.watchdog.report_failure(run, trouble)
            await asyncio.sleep(house.backoff_s(2))
            continue
        except SetupError as error:
            ending = str(error)
        except (DeviceError, StallError, WorkerLostError, OutOfReachError, OSError) as error:
            trouble = str(error)
            if work.get_idle_s() < house.settings.checks.give_up_s:
                continue
            ending = f"no progress for {work.get_idle_s() / 3600:.3g} hours: {error}"
        except LabdError as error:
            ending = str(error)
        except Exception as error:
            log.exception("a run failed", run=run)
            ending = f"labd has a bug ({type(error).__name__}); the daemon's log has the details"
        with suppress(ConflictError, NotFoundError):  # A person has just paused, cancelled or deleted it.
            await house.database.write(end_run_early, run, "fail", ending)
        return None
