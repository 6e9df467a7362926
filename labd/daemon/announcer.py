"""Follows the events table into the log, and into alerts."""

import asyncio
from contextlib import suppress

from sqlalchemy import Connection

from labd.core.runs import FINISHED, Run, State
from labd.core.setups import UNCHANGED
from labd.daemon.house import House, log
from labd.store import events, runs
from labd.store.database import DatabaseDownError

WATCH_INTERVAL_S = 1
READ_TIMEOUT_S = 3
UNCLEAN_RESTART = "crashed"
_ALERTS = {
    State.WAITING: "needs a person",
    State.COMPLETED: "completed",
    State.INCOMPLETE: "is incomplete",
    State.FAILED: "failed",
    UNCHANGED: "sees no change in its set-up",
    UNCLEAN_RESTART: "has restarted after a crash",
    "detector": "cannot be scored",
    "missed": "missed a schedule",
    "delayed": "is late with a schedule",
    "spooling": "cannot use its bucket",
    "unsafe": "could not leave its light safe",
}


class Announcer:
    def __init__(self, house: House, after: int) -> None:
        self.house, self._after = house, after

    async def turn(self) -> bool:
        house = self.house
        new = await house.database.read(events.since, self._after)
        for event in new:
            if event.rig == house.name:
                log.info(event.message, kind=event.kind, rig=event.rig, run=event.run)
                if event.kind in _ALERTS:
                    run = await house.database.read(_find_run, event.run) if event.run else None
                    house.alerts.send(f"{_format_title(event.rig, run)} {_ALERTS[event.kind]}", event.message)
            self._after = event.id
        return bool(new)

    async def watch_stalls(self) -> None:
        """Send the watchdog's alerts when they are due, whether or not the database answers."""
        house = self.house
        while True:
            with suppress(TimeoutError, *DatabaseDownError):
                async with asyncio.timeout(READ_TIMEOUT_S):
                    for run_id in house.watchdog.list_run_ids():
                        run = await house.database.read(_find_run, run_id)
                        if run is None or run.state in {State.PAUSED, State.WAITING, *FINISHED}:
                            house.watchdog.forget(run_id)
                        else:
                            house.watchdog.set_title(run_id, _format_title(house.name, run))
            house.watchdog.send_due_alerts()
            await asyncio.sleep(WATCH_INTERVAL_S / min(house.settings.speed, 5))


def _find_run(db: Connection, run_id: int) -> Run | None:
    return next((run for run in runs.listing(db, limit=1, before=run_id + 1) if run.id == run_id), None)


def _format_title(rig_name: str, run: Run | None) -> str:
    if run is None:
        return f"labd {rig_name}"
    name = " ".join(run.name.split())
    return f"labd {rig_name}: run {run.id}" + (f' "{name}"' if name else "") + (" (simulated)" if run.simulated else "")
