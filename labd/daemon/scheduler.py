"""Submits each schedule's plan when it is due."""

import time
from datetime import datetime, timedelta

from sqlalchemy import Connection

from labd.core.clock import now
from labd.core.errors import InvalidError, LabdError, TooManyError
from labd.core.runs import State
from labd.core.schedules import Schedule, ScheduleRequest, last_due, next_due
from labd.daemon import intake
from labd.daemon.executor import WorkerLostError
from labd.daemon.house import House
from labd.store import events, runs, schedules
from labd.store.files import OutOfReachError

MAX_SCHEDULES = 200


async def add(house: House, asked: ScheduleRequest, by: str) -> Schedule:
    next_at = next_due(asked.cron, now(), house.settings.timezone)
    if len(await house.database.read(schedules.listing, house.name)) >= MAX_SCHEDULES:
        raise TooManyError(f"there are {MAX_SCHEDULES} schedules already; delete one")
    accepted = await intake.examine(house, asked.plan, allow_download=True)
    plan = accepted.plan.model_dump(mode="json", exclude_none=True)
    if "start_at" in plan:
        raise InvalidError("start_at: the schedule says when this plan starts; remove it")
    fields = {"rig": house.name, "cron": asked.cron, "plan": plan, "late_s": asked.late_s, "submitted_by": by}
    return await house.database.write(schedules.create, next_at=next_at, **fields)


class Scheduler:
    def __init__(self, house: House) -> None:
        self.house = house
        self._trying_since: datetime | None = None
        """When the first of the turns that could not finish began. A daemon that waits out an outage is not down."""
        self._put_off: dict[int, tuple[int, float]] = {}
        """By schedule: how often its submission has found something away, and when it is next tried."""
        self._last_turn_at: datetime | None = None

    async def turn(self) -> bool:
        house = self.house
        since = self._trying_since = min(self._trying_since or now(), now())
        if self._last_turn_at is None or now() < self._last_turn_at:
            await self._correct_due_times()
        self._last_turn_at = now()
        waiting = {}
        for schedule in await house.database.read(schedules.listing, house.name):
            failures, retry_at = self._put_off.get(schedule.id, (0, 0))
            if retry_at > time.monotonic():
                waiting[schedule.id] = failures, retry_at
            elif schedule.next_at <= now() and not await self._settle(schedule, since, again=failures > 0):
                waiting[schedule.id] = failures + 1, time.monotonic() + house.backoff_s(failures)
        self._put_off, self._trying_since = waiting, since if waiting else None
        return False

    async def _correct_due_times(self) -> None:
        """A clock that was ahead has moved schedules past the times that are still to come."""
        house = self.house
        for schedule in await house.database.read(schedules.listing, house.name):
            if (next_at := next_due(schedule.cron, now(), house.settings.timezone)) < schedule.next_at:
                await house.database.write(schedules.advance, schedule.id, next_at)

    async def _settle(self, schedule: Schedule, since: datetime, again: bool) -> bool:
        """False if it must be tried again. Of the times that have passed, only the latest can make a run."""
        house, zone, at = self.house, self.house.settings.timezone, now()
        due, why_not = max(schedule.next_at, last_due(schedule.cron, at, zone)), None
        try:
            if since - due > timedelta(seconds=schedule.late_s):
                raise LabdError(f"the daemon was down at {due.astimezone(zone):%Y-%m-%d %H:%M}")
            await self._submit(schedule, due)
        except LabdError as error:
            why_not = f"schedule {schedule.id} made no run: {error}"
            may_return = isinstance(error, OutOfReachError | WorkerLostError)
            if may_return and (at - max(since, schedule.next_at)).total_seconds() < house.settings.checks.give_up_s:
                if not again:
                    message = f"schedule {schedule.id} will be tried again: {error}"
                    await house.database.write(events.add, house.name, None, "delayed", message)
                return False
        await house.database.write(_advance, schedule, next_due(schedule.cron, at, zone), why_not)
        return True

    async def _submit(self, schedule: Schedule, due: datetime) -> None:
        house, by = self.house, f"schedule {schedule.id} ({schedule.submitted_by})"
        for run in await house.database.read(runs.listing, [State.QUEUED], intake.MAX_QUEUED, rig=house.name):
            if run.submitted_by == by and not run.started_at and run.created_at < due:
                raise LabdError(f"its run {run.id} has not started yet")
        # The key stops a crash or an outage between this and `_advance` from making two runs.
        await intake.submit(house, schedule.plan, by, f"schedule {schedule.id} at {due.isoformat()}")


def _advance(db: Connection, schedule: Schedule, next_at: datetime, why_not: str | None) -> None:
    if why_not:
        events.add(db, schedule.rig, None, "missed", why_not)
    schedules.advance(db, schedule.id, next_at)
