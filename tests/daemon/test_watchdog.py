from dataclasses import dataclass, field

import pytest

from labd.daemon.watchdog import Watchdog


@dataclass
class Harness:
    time_s: float = 0
    titles: list = field(default_factory=list)

    def __post_init__(self):
        self.watchdog = Watchdog(lambda title, _: self.titles.append(title), "bench", 1, lambda: self.time_s)

    def advance(self, duration_s):
        self.time_s += duration_s
        self.watchdog.send_due_alerts()


@pytest.fixture
def harness():
    return Harness()


def test_a_stall_of_under_a_minute_sends_no_alert(harness):
    harness.watchdog.report_failure(7, "camera")
    harness.advance(59)
    harness.watchdog.report_progress(7)
    harness.advance(600)
    assert (harness.titles, harness.watchdog.has_active_stall()) == ([], False)


def test_attempts_that_make_no_progress_do_not_restart_the_minute(harness):
    for _ in range(25):
        harness.watchdog.report_failure(7, "disk")
        harness.advance(4)
        harness.watchdog.report_recovery(7)
        harness.advance(1)
    assert harness.titles == ["labd bench: run 7 is stalled"]
    harness.watchdog.report_progress(7)
    assert harness.titles[1:] == ["labd bench: run 7 is going again"]


def test_a_cause_that_stops_every_task_sends_one_alert(harness):
    for subject in ("scheduler", "scoring", 7):
        harness.watchdog.report_failure(subject, "database is locked")
    harness.advance(61)
    assert harness.titles == ["labd bench: run 7 is stalled"]


def test_the_light_is_made_safe_after_five_minutes_counted_from_the_start_of_the_silence(harness):
    harness.watchdog.report_failure(7, "silence", elapsed_s=60)
    harness.advance(239)
    assert not harness.watchdog.needs_safe_light(7)
    harness.advance(2)
    assert harness.watchdog.needs_safe_light(7)


def test_a_run_that_could_not_start_is_no_longer_stalled_once_another_starts(harness):
    harness.watchdog.report_start_failure(7, "read-only")
    harness.watchdog.report_start(8)
    assert not harness.watchdog.has_active_stall()
