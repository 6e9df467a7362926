"""The lane of runs that need no hardware."""

import time
from functools import partial

from labd.core.errors import InvalidError
from labd.core.plans import COMPUTED
from labd.core.schema import validate
from labd.daemon import kinds
from labd.daemon.house import House
from labd.daemon.kinds.job import Job
from labd.daemon.lanes import Work, carry_out, list_startable_runs, next_run
from labd.store import runs


class ComputeLane:
    def __init__(self, house: House) -> None:
        self.house = house

    async def turn(self) -> bool:
        house = self.house
        if not (waiting := await next_run(house, COMPUTED)):
            return False
        stored = await house.database.read(runs.row, waiting["id"])
        started_at = time.monotonic()
        job = None

        async def attempt() -> None:
            nonlocal job
            if job is None:
                try:
                    plan = validate(COMPUTED[stored["kind"]], stored["plan"])
                except InvalidError as error:
                    raise InvalidError(f"the stored plan is no longer valid: {error}") from None
                job = Job(house, stored["id"], plan, stored["provenance"]["seed"], stored["provenance"]["pinned"])
            await kinds.of(stored["kind"]).carry_out(job)
            await house.database.write(runs.try_move, job.run, "score", captured=True)

        def get_idle_s() -> float:
            return time.monotonic() - (job.progressed_at if job else started_at)

        work = Work(attempt, get_idle_s, find_preempting_run=partial(self._find_preempting_run, stored["id"]))
        await carry_out(house, stored["id"], work)
        return True

    async def _find_preempting_run(self, run_id: int) -> int | None:
        """Return a queued run of a higher priority. A computed run resumes from what it has stored, so it gives way."""
        priorities = {run["id"]: run["priority"] for run in await list_startable_runs(self.house, COMPUTED)}
        if run_id not in priorities:
            return None
        return next((other for other, priority in priorities.items() if priority > priorities[run_id]), None)
