"""The lane that scores frames. Its to-do list is a query, so a crash loses nothing and capture never waits for it."""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import Connection

from labd.core.errors import LabdError, NotFoundError
from labd.core.runs import State
from labd.core.scoring import Scored, ScoreTask, Scoring
from labd.daemon import truth
from labd.daemon.completion import finish_run
from labd.daemon.executor import WorkerLostError
from labd.daemon.house import House
from labd.daemon.overlap import overlapped
from labd.store import events, runs, scenes, scorings, upkeep
from labd.store.database import DatabaseDownError, describe_error, to_the_end
from labd.store.files import OutOfReachError
from labd.store.scorings import Request

BATCH_S = 1
"""From handing a batch over until it is back, its wait behind the others included."""
MOST_AT_ONCE = 64
TURN_S = 5
"""How long one request keeps the worker before the list is read again."""
SCORE_S = 900
"""Long enough to convert a large model."""
CRASHES_PER_FRAME = 6
HOPELESS_FRAMES = 3


@dataclass
class _Place:
    """How far a request has got; losing this only costs a longer query."""

    after: int = 0
    size: int = 8
    crashes: int = 0
    given_up: int = 0
    waits: int = 0
    """How many times in a row its files or the cluster were out of reach."""
    retry_at: float = 0


_Batch = tuple[list[int], Scored, float]
"""Frames, their scorings, and the seconds that they took."""


class ScoringLane:
    def __init__(self, house: House) -> None:
        self.house = house
        self._places: dict[int, _Place] = {}
        self._aligning: dict[int, _Place] = {}
        """By run, while it is put off."""
        self._thinned: dict[int, int] = {}

    async def turn(self) -> bool:
        house = self.house
        # Ripe before thinning, and finished after it, so that a completed run has had its last trials thinned.
        owed, ripe, thinning, unaligned = await house.database.read(_survey, house.name)
        for run, reference in unaligned:
            await self._align(run, reference)
        self._thinned = {
            run: await to_the_end(
                partial(upkeep.thin, house.database, house.files, run, keep, self._thinned.get(run, 0))
            )
            for run, keep in thinning
        }
        for run in ripe:
            await house.database.write(finish_run, run)
        if not owed:
            self._places = {request: place for request, place in self._places.items() if request >= self._newest - 64}
            return False
        places = ((each, self._places.setdefault(each.id, _Place())) for each in owed)
        if not (ready := next((pair for pair in places if pair[1].retry_at <= time.monotonic()), None)):
            return False
        asked, place = ready
        try:
            return await self._score(asked, place)
        except WorkerLostError as error:
            await self._survive(asked, place, error)
        except OutOfReachError as error:
            await self._put_off(asked.run, place, error)
        except LabdError as error:
            await house.database.write(self._halt, asked, str(error))
        except DatabaseDownError as error:
            if asked.captured:
                house.watchdog.report_failure(asked.run, describe_error(error))
            raise
        return True

    @property
    def _newest(self) -> int:
        return max(self._places, default=0)

    async def _align(self, run: int, reference: int) -> None:
        place = self._aligning.get(run, _Place())
        if place.retry_at > time.monotonic():
            return
        try:
            await truth.align(self.house, run, reference)
        except (WorkerLostError, OutOfReachError) as error:
            await self._put_off(run, self._aligning.setdefault(run, place), error)
        else:
            if self._aligning.pop(run, None):
                await self.house.database.write(_recover, run)
                if await self.house.database.read(runs.state, run) == State.SCORING:
                    self.house.watchdog.report_progress(run)

    async def _put_off(self, run: int, place: _Place, error: LabdError) -> None:
        """Other runs' work goes on meanwhile."""
        place.waits, place.retry_at = place.waits + 1, time.monotonic() + self.house.backoff_s(place.waits)
        await self._report_trouble(run, str(error), again=place.waits > 1)

    async def _score(self, asked: Request, place: _Place) -> bool:
        """Keeps as many batches under way as the executor can use, so that it never waits for the database."""
        house, until, handed, worked = self.house, time.monotonic() + TURN_S, place.after, False

        async def score(ids: list[int], task: ScoreTask) -> _Batch:
            began = time.monotonic()
            scored = await house.executor.spread("labd.worker.scoring:score", task, deadline_s=SCORE_S)
            return ids, scored, time.monotonic() - began

        async def following() -> Coroutine[Any, Any, _Batch] | None:
            nonlocal handed
            if time.monotonic() > until or not await house.database.read(self._is_most_urgent, asked):
                return None
            if not (batch := await house.database.read(scorings.unscored, asked, handed, place.size)):
                return None
            handed, files = batch[-1]["id"], list(map(house.files.source, batch))
            return score([frame["id"] for frame in batch], ScoreTask(asked.identity, house.folders, files))

        async with aclosing(overlapped(following, lambda: 1 if place.crashes else house.executor.width)) as batches:
            async for ids, scored, took_s in batches:
                await house.database.write(_store, asked, ids, scored, recovering=bool(place.crashes or place.waits))
                place.after, place.crashes, place.given_up, place.waits, worked = ids[-1], 0, 0, 0, True
                if asked.captured:
                    house.watchdog.report_progress(asked.run)
                fitting = round(len(ids) * BATCH_S / max(took_s, 1e-3))
                place.size = max(house.executor.fewest_frames, min(MOST_AT_ONCE, 4 * place.size, fitting))
        if not worked and place.after:
            place.after = 0  # A rescore has asked for earlier frames again.
            return True
        return worked

    async def _survive(self, asked: Request, place: _Place, error: WorkerLostError) -> None:
        """Goes on one frame at a time, to find out whether a frame is what kills the worker."""
        house = self.house
        place.crashes, place.size = place.crashes + 1, 1
        await self._report_trouble(asked.run, str(error))
        if place.crashes > CRASHES_PER_FRAME:
            place.crashes, place.given_up = 1, place.given_up + 1
            if place.given_up > HOPELESS_FRAMES:
                await house.database.write(self._halt, asked, f"{error}, again and again")
            elif batch := await house.database.read(scorings.unscored, asked, place.after, 1):
                await house.database.write(
                    scorings.add, asked, [batch[0]["id"]], Scored([Scoring(error=str(error))], "")
                )
        await asyncio.sleep(house.backoff_s(place.crashes - 1))

    def _is_most_urgent(self, db: Connection, request: Request) -> bool:
        """Return False if `request` was cancelled or paused, or if a run of a higher priority can be scored now."""
        pending = scorings.owed(db, self.house.name)
        retry_times = {request_id: place.retry_at for request_id, place in self._places.copy().items()}
        ready = [other for other in pending if retry_times.get(other.id, 0) <= time.monotonic()]
        is_pending = any(other.id == request.id for other in pending)
        return is_pending and all(other.priority <= request.priority for other in ready)

    async def _report_trouble(self, run: int, message: str, again: bool = False) -> None:
        if await self.house.database.write(self._note_trouble, run, message, again):
            self.house.watchdog.report_failure(run, message)

    def _note_trouble(self, db: Connection, run: int, message: str, again: bool) -> bool:
        """Return whether the run is now stalled. While it captures, it is not."""
        if runs.row(db, run, lock=True)["captured"]:
            return runs.try_move(db, run, "stall", message)
        if not again:
            events.add(db, self.house.name, run, "worker", f"{message}; capture goes on")
        return False

    def _halt(self, db: Connection, asked: Request, reason: str) -> None:
        try:
            runs.row(db, asked.run, lock=True)
        except NotFoundError:  # It was deleted with a batch under way, which is no cause for an alert.
            return
        scorings.halt(db, asked.run, reason, asked.id)
        events.add(db, self.house.name, asked.run, "detector", f"{asked.identity.model} cannot score: {reason}")


def _survey(db: Connection, rig: str) -> tuple[list[Request], list[int], list[tuple[int, int]], list[tuple[int, int]]]:
    return scorings.owed(db, rig), scorings.ripe(db, rig), upkeep.being_thinned(db, rig), scenes.unaligned(db, rig)


def _store(db: Connection, asked: Request, ids: list[int], scored: Scored, recovering: bool) -> None:
    scorings.add(db, asked, ids, scored)
    if recovering:
        _recover(db, asked.run)


def _recover(db: Connection, run: int) -> None:
    """Until capture is over, a stall is the other lane's."""
    if runs.row(db, run, lock=True)["captured"]:
        runs.try_move(db, run, "recover")
