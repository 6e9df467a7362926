"""The lane of runs that need the bench."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from labd.core.errors import ConflictError
from labd.core.plans import ON_THE_RIG
from labd.daemon.house import House, log
from labd.daemon.lanes import Work, carry_out, next_run
from labd.rig.job import Job
from labd.rig.physical import PhysicalRun
from labd.store import events
from labd.store.database import DatabaseDownError
from labd_drivers.device import DeviceError

LEAVING_S = 8


class RigLane:
    def __init__(self, house: House) -> None:
        self.house = house
        self.run: int | None = None
        self._turn = asyncio.Lock()
        self._borrowers = asyncio.Lock()
        """Its waiters are served in order, so light commands apply in the order in which they were sent."""
        # A file, so that a daemon that was killed still leaves the lamp safe when it comes back.
        self._lamp_in_use = house.settings.data / "lamp-in-use"
        self._failures, self._retry_at, self._watched_until = 0, 0.0, 0.0

    async def turn(self) -> bool:
        try:
            return await self._run_next()
        except DatabaseDownError:
            async with self._turn:  # No run can start, so the lamp must not stay on for one.
                if time.monotonic() >= self._retry_at:
                    await self._rest()
            raise

    async def _run_next(self) -> bool:
        house = self.house
        stored = await next_run(house, ON_THE_RIG)
        async with self._turn:
            if not stored:
                if time.monotonic() >= self._retry_at:
                    await self._rest()
                if time.monotonic() >= self._watched_until:
                    await house.rig.close()
                return False
            self._retry_at = 0
            job = Job(stored["id"], house.rig, house.database, house.files, house.watchdog)
            physical = PhysicalRun(job)

            async def attempt() -> None:
                self._lamp_in_use.touch()
                job.report_activity()
                await physical.attempt()

            self.run = job.run
            try:
                await carry_out(house, job.run, Work(attempt, job.idle_s, job.get_silence_s, self._make_safe))
            finally:
                self.run = None
            return True

    async def _make_safe(self) -> None:
        with suppress(DeviceError):  # The hub may be the cause of the stall, which has its own alert.
            await self.house.rig.leave_safe()

    def keep_open(self, for_s: float) -> bool:
        """For someone who is watching. False if a run has the rig."""
        self._watched_until = time.monotonic() + for_s
        return self.run is None

    @asynccontextmanager
    async def borrowed(self, light_for_s: float | None = None) -> AsyncIterator[None]:
        """`light_for_s` says that the borrower switches the light, and for how long it is to stay so."""
        async with self._borrowers:
            while not self.run and self._turn.locked():
                await asyncio.sleep(0.02)  # Not on the lock itself, which a run may take next and keep for hours.
            if self.run:
                raise ConflictError(f"run {self.run} has the rig; wait for it, or pause it")
            async with self._turn:
                if light_for_s is not None:
                    self._lamp_in_use.touch()
                    self._retry_at = time.monotonic() + light_for_s
                yield

    async def close(self) -> None:
        try:
            async with asyncio.timeout(LEAVING_S):
                await self._rest()
        except Exception as error:
            log.error("the light could not be left in its safe state", error=str(error) or type(error).__name__)
        await self.house.rig.close()

    async def _rest(self) -> None:
        """Leaves the light safe. A hub that is down is tried again later."""
        if not self._lamp_in_use.exists():
            return
        house = self.house
        try:
            await house.rig.leave_safe()
            self._lamp_in_use.unlink()
            self._failures = 0
        except DeviceError as error:
            self._failures += 1
            self._retry_at = time.monotonic() + house.backoff_s(self._failures)
            if self._failures == 1:
                await house.database.write(
                    events.add, house.name, None, "unsafe", f"the light may still be on: {error}"
                )
            await house.rig.devices.close(list(house.rig.devices.lights))
