"""A computed run: what its kind lays out when it is accepted, and what it works with when its turn comes."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from labd.core.assets import Asset
from labd.core.clock import now
from labd.core.conditions import Design, Step
from labd.core.factors import Values
from labd.core.runs import State
from labd.core.scenes import Scene
from labd.core.scoring import Identity
from labd.core.simulation_mark import add_simulation_mark
from labd.core.trials import FrameRecord, TrialRecord
from labd.daemon.house import House
from labd.store import assets, designs, events, holds, runs, scenes, trials, upkeep
from labd.store.database import to_the_end
from labd.store.scenes import Views


@dataclass(frozen=True)
class Layout:
    design: Design
    """At least one step."""
    pinned: dict[str, Any] = field(default_factory=dict)
    """Plain JSON: what the plan's words stood for when it was accepted. It is part of the run's provenance."""
    holds: Collection[str] = ()
    """The hashes of the stored files that the run and its recipes need."""
    ignore: list[str] | None = None
    """Not None if the steps have true boxes: the classes that count neither way."""
    read_at: dict[str, float] = field(default_factory=dict)
    """The `threshold` and `iou` at which its objects are read unless asked otherwise, if not the usual ones."""
    truth: Views | None = None
    """The true boxes of every step that brings none of its own."""
    scene: Scene | None = None
    virtual: bool = False
    """It starts from a virtual bench's pictures."""
    notes: list[str] = field(default_factory=list)
    duration_s: float | None = None
    detectors: list[tuple[Identity, str | None]] = field(default_factory=list)
    """For a plan that names none, each with its name in the tables."""


@dataclass(frozen=True)
class Made:
    """One step's outcome. With a `problem` it is a rejected trial, and is not tried again."""

    step: int
    frames: Iterable[FrameRecord] = ()
    truth: Views | None = None
    problem: str | None = None
    segment: int | None = None
    """For a counterpart, the segment of the physical trials that it imitates."""


@dataclass
class Job[P]:
    house: House
    run: int
    plan: P
    seed: int
    pinned: dict[str, Any]
    progressed_at: float = field(default_factory=time.monotonic)

    async def todo(self) -> list[tuple[Step, Values]]:
        """The steps that have no trial yet."""

        def read(db: Connection) -> list[tuple[Step, Values]]:
            design, tally = designs.load(db, self.run), trials.tally(db, self.run)
            tried = tally.settled | tally.rejections.keys()
            return [(s, design.conditions[s.condition].values) for s in design.steps if s.number not in tried]

        return await self.house.database.read(read)

    async def commit(self, made: Sequence[Made]) -> None:
        def write(db: Connection) -> None:
            for each in made:
                if each.truth is not None and not each.problem:
                    scenes.set_truth(db, self.run, each.step, each.truth)
            records = (
                TrialRecord(now(), each.step, status="rejected", reason=each.problem)
                if each.problem
                else TrialRecord(now(), each.step, segment=each.segment, frames=each.frames)
                for each in made
            )
            trials.add(db, self.run, *records)
            self._progress(db)

        await self.house.database.write(write)
        self.house.watchdog.report_progress(self.run)

    async def made(self) -> dict[str, Asset]:
        """The assets that the run has made so far, by name."""
        return {asset.name: asset for asset in await self.house.database.read(assets.made_by, [self.run])}

    async def keep(self, name: str, data: bytes, about: dict[str, Any] | None = None) -> Asset:
        """Makes an asset of the run, which the run also holds. Ask `made` first, or a crash would make it twice."""
        if about and about.get("virtual"):
            data = add_simulation_mark(data)

        def store() -> Asset:
            with self.house.files.guard:
                [sha256] = self.house.files.put([data])
                with self.house.database.writing() as db:
                    holds.add(db, self.run, [sha256])
                    return assets.add(db, name, sha256, len(data), self.run, about)

        return await to_the_end(store)

    async def checkpoint(self) -> Path | None:
        sha256 = await self.house.database.read(holds.checkpoint, self.run)
        return self.house.files.path(sha256) if sha256 else None

    async def save_checkpoint(self, data: bytes | None) -> None:
        """In place of the last one."""

        def store() -> None:
            files, database = self.house.files, self.house.database
            with files.guard:
                hashes = files.put([data] if data else [])
                with database.writing() as db:
                    former = holds.release(db, self.run, only_checkpoint=True)
                    holds.add(db, self.run, hashes, checkpoint=True)
                    self._progress(db)
                upkeep.unlink_unused(database, files, former)

        await to_the_end(store)
        self.house.watchdog.report_progress(self.run)

    async def record(self, **entries: Any) -> None:
        """Adds plain JSON to the run's provenance."""
        await self.house.database.write(partial(runs.add_provenance, **entries), self.run)

    async def note(self, message: str) -> None:
        await self.house.database.write(events.add, self.house.name, self.run, "note", message)

    async def tell(self, message: str | None, left_s: float | None = None) -> None:
        """What the run's status shows while it works. It is not logged."""

        def write(db: Connection) -> None:
            stored = runs.row(db, self.run, lock=True)
            if stored["state"] == State.RUNNING:
                step_s = left_s and left_s / max(stored["steps"] - stored["steps_ok"], 1)
                runs.update(db, self.run, message=message, step_s=step_s)

        await self.house.database.write(write)

    def _progress(self, db: Connection) -> None:
        self.progressed_at = time.monotonic()
        runs.try_move(db, self.run, "recover")
