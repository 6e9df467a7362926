"""Looks after the stored files in the background, and says when the bucket is away."""

import asyncio
import time
from contextlib import suppress

from labd.daemon.house import House
from labd.daemon.watchdog import STALL_ALERT_S
from labd.store import events, spool
from labd.store.database import DatabaseDownError
from labd.store.files import OutOfReachError

PERIOD_S = 1
GRACE_S = 30
BUSY_S = 10
"""How long a backlog of one kind of work may keep the others waiting."""
MARGIN_GB = 1


class Storekeeper:
    def __init__(self, house: House) -> None:
        self.house = house
        self.trouble: str | None = None
        """Why the bucket cannot be used."""
        self._since, self._alerted, self._counted = 0.0, False, False

    async def turn(self) -> bool:
        house, trouble = self.house, None
        if pruned := await asyncio.to_thread(spool.settle, house.database, house.files, GRACE_S / house.settings.speed):
            await self._log("pruned", f"{pruned} files were stored and never recorded, and have been deleted")
        try:
            await asyncio.to_thread(self._tidy)
        except OutOfReachError as error:
            trouble = str(error)
        await self._tell(trouble)
        if trouble or not (house.bucket and house.files.spool):
            await asyncio.sleep(PERIOD_S / min(house.settings.speed, 2))
        return True

    def _tidy(self) -> None:
        house = self.house
        database, files, bucket, settings = house.database, house.files, house.bucket, house.settings

        def in_time(began: float) -> bool:
            return time.monotonic() - began < BUSY_S and not database.closing.is_set()

        if bucket and (self.trouble or not self._counted):
            bucket.probe()
        began = time.monotonic()
        while bucket and files.spool and in_time(began):
            spool.upload(database, files, bucket)
        began = time.monotonic()
        with suppress(*DatabaseDownError):  # Such as another daemon's long upload, which holds off deleting.
            while in_time(began) and spool.discard(database, files, bucket):
                pass
        spare_bytes = files.free_bytes() - (settings.min_free_gb + MARGIN_GB) * 1e9
        most_bytes = max(0, min(settings.copies_gb * 1e9, files.copied_bytes + spare_bytes))
        if not self._counted:
            spool.evict(files, bucket, settings.copies_gb * 1e9)
        elif files.copied_bytes > most_bytes:
            spool.evict(files, bucket, most_bytes)
        self._counted = True

    async def _tell(self, trouble: str | None) -> None:
        if trouble and not self.trouble:
            self._since, self._alerted = time.monotonic(), False
            await self._log("bucket", f"{trouble}; new files wait on this rig's disk")
        away_s = time.monotonic() - self._since
        if trouble and not self._alerted and away_s * self.house.settings.speed > STALL_ALERT_S:
            await self._log("spooling", f"{trouble}; {len(self.house.files.spool)} files are waiting")
            self._alerted = True
        if self.trouble and not trouble:
            await self._log("bucket", f"the bucket is back after {away_s:.0f} s")
        self.trouble = trouble

    async def _log(self, kind: str, message: str) -> None:
        await self.house.database.write(events.add, self.house.name, None, kind, message)
