"""What a run needs while it has the rig."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Protocol

from labd.core.runs import State
from labd.rig.rig import Rig
from labd.store import events, runs
from labd.store.database import Database
from labd.store.files import Files

POLL_S = 0.2


class ProgressListener(Protocol):
    def report_recovery(self, subject: int) -> None:
        """The cause of the run's stall seems to be gone."""

    def report_progress(self, subject: int) -> None:
        """The run has finished some of its work."""


@dataclass
class Job:
    run: int
    rig: Rig
    database: Database
    files: Files
    listener: ProgressListener
    _progressed_at: float = field(default_factory=time.monotonic, init=False)
    _active_at: float = field(default_factory=time.monotonic, init=False)

    def progressed(self) -> None:
        self._progressed_at = time.monotonic()
        self.listener.report_progress(self.run)

    def report_activity(self) -> None:
        self._active_at = time.monotonic()

    def get_silence_s(self) -> float:
        """Return the time since the run last read a frame, began an attempt, or looked for a person's answer."""
        return time.monotonic() - max(self._active_at, self.rig.sampled_at)

    def idle_s(self) -> float:
        """Since a step was last finished and checked, or a person last answered."""
        return time.monotonic() - self._progressed_at

    async def note(self, kind: str, message: str) -> None:
        await self.database.write(events.add, self.rig.settings.name, self.run, kind, message)

    async def is_going(self) -> None:
        """Ends a stall, if there was one."""
        if await self.state() == State.STALLED:
            await self.database.write(runs.try_move, self.run, "recover")
        self.listener.report_recovery(self.run)

    async def state(self) -> State:
        return await self.database.read(runs.state, self.run)

    async def until_confirmed(self) -> None:
        try:
            while await self.state() != State.RUNNING:
                self.report_activity()
                await asyncio.sleep(POLL_S)
        finally:
            self.progressed()
