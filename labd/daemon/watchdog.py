"""Tracks work that should advance and does not. Its state is in memory, so it works when the database does not."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from labd.core.runs import Run, State

STALL_ALERT_S = 60
"""Most stalls pass by themselves, and should wake nobody."""
SAFE_LIGHT_S = 300
"""How long a stalled run keeps its lamp on between attempts. It exceeds the wait for a drift to pass."""
log = structlog.get_logger("labd")

Subject = int | str
"""A run's id, or the name of one of the daemon's own tasks."""


@dataclass
class Stall:
    cause: str
    started_at: float
    is_active: bool = True
    """False once an attempt is under way again. Only progress ends a stall, so another failure does not restart it."""
    is_alerted: bool = False


class Watchdog:
    def __init__(
        self,
        send_alert: Callable[[str, str], None],
        rig_name: str,
        speed: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._send_alert = send_alert
        self._rig_name = rig_name
        self._speed = speed
        self._clock = clock
        self._stalls: dict[Subject, Stall] = {}
        self._run_titles: dict[Subject, str] = {}
        self._unstarted_run_ids: set[int] = set()

    def report_failure(self, subject: Subject, cause: str, elapsed_s: float = 0) -> None:
        """Record that `subject` cannot advance, and has been unable to for `elapsed_s` already."""
        previous = self._stalls.get(subject)
        if previous is None or previous.cause != cause:
            log.error("stalled", cause=cause, **{"run" if isinstance(subject, int) else "task": subject})
        stall = self._stalls.setdefault(subject, Stall(cause, self._clock() - elapsed_s))
        stall.cause = cause
        stall.is_active = True

    def report_start_failure(self, run_id: int, cause: str) -> None:
        """Record that the database would not let a queued run start."""
        self._unstarted_run_ids.add(run_id)
        self.report_failure(run_id, cause)

    def report_start(self, run_id: int) -> None:
        """Record that the database lets runs start again. Others that could not start are now merely queued."""
        for other_id in self._unstarted_run_ids - {run_id}:
            self.forget(other_id)
        self._unstarted_run_ids.clear()
        self.report_recovery(run_id)

    def report_recovery(self, subject: Subject) -> None:
        if stall := self._stalls.get(subject):
            stall.is_active = False

    def report_progress(self, subject: Subject) -> None:
        if (stall := self._stalls.get(subject)) and stall.is_alerted:
            self._send_alert(f"{self._get_title(subject)} is going again", f"It was stalled by: {stall.cause}")
        self.forget(subject)

    def forget(self, subject: Subject) -> None:
        """Drop the stall of work that is no longer expected to advance."""
        self._stalls.pop(subject, None)
        self._run_titles.pop(subject, None)

    def set_title(self, run_id: int, title: str) -> None:
        """Give the start of the alerts about a stalled run."""
        if run_id in self._stalls:
            self._run_titles[run_id] = title

    def list_run_ids(self) -> list[int]:
        return [subject for subject in self._stalls if isinstance(subject, int)]

    def has_active_stall(self) -> bool:
        return any(stall.is_active for stall in self._stalls.values())

    def needs_safe_light(self, run_id: int) -> bool:
        return (stall := self._stalls.get(run_id)) is not None and self._has_lasted(stall, SAFE_LIGHT_S)

    def send_due_alerts(self) -> None:
        """Alert once for each lasting stall. A task's is left out while another stands, as one cause stops many."""
        for subject, stall in sorted(self._stalls.items(), key=lambda item: isinstance(item[0], str)):
            is_redundant = isinstance(subject, str) and any(other.is_alerted for other in self._stalls.values())
            if not stall.is_alerted and not is_redundant and self._has_lasted(stall, STALL_ALERT_S):
                stall.is_alerted = True
                self._send_alert(f"{self._get_title(subject)} is stalled", stall.cause)

    def apply_stall[R: Run](self, run: R) -> R:
        """Return `run` as `stalled` if it is, since the database may be unable to record that."""
        stall = self._stalls.get(run.id)
        if stall and stall.is_active and run.state in {State.QUEUED, State.RUNNING, State.STALLED, State.SCORING}:
            return run.model_copy(update={"state": State.STALLED, "message": stall.cause})
        return run

    def _has_lasted(self, stall: Stall, duration_s: float) -> bool:
        return stall.is_active and (self._clock() - stall.started_at) * self._speed > duration_s

    def _get_title(self, subject: Subject) -> str:
        default = f"labd {self._rig_name}" + (f": run {subject}" if isinstance(subject, int) else "")
        return self._run_titles.get(subject, default)
