"""Assigns a new reference to a segment, and withdraws the trials that a lasting change of the bench outdates."""

from functools import cache, partial

from sqlalchemy import Connection

from labd.core.conditions import Design
from labd.core.runs import ACTIVE
from labd.rig.bench_state import BenchChange, Reference, find_bench_change
from labd.rig.flaws import StallError
from labd.rig.job import Job
from labd.rig.references import Baseline
from labd.store import events, runs, segments, trials


async def assign_segment(job: Job, design: Design, setup: int, baseline: Baseline, still: bool) -> int:
    """Return the segment of the set-up's new reference, after starting a new one if the bench has changed."""
    if change := await job.database.read(_find_change, job, design, setup, baseline, still):
        await job.database.write(_apply_change, job, setup, change)
    return await job.database.read(segments.get_current_segment, job.run)


def _find_change(
    db: Connection, job: Job, design: Design, setup: int, baseline: Baseline, still: bool
) -> BenchChange | None:
    steps = {step.setup: step for step in design.steps}

    @cache
    def load_baseline(trial_id: int) -> Baseline:
        return Baseline.from_json(trials.row(db, trial_id)["look"])

    segment = segments.get_current_segment(db, job.run)
    history = [
        Reference(
            stored.setup,
            steps[stored.setup].placement,
            design.conditions[steps[stored.setup].condition].setup,
            partial(load_baseline, stored.trial_id),
            stored.has_trials,
        )
        for stored in segments.list_references(db, job.run)
        if stored.segment == segment
    ]
    current = Reference(
        setup, steps[setup].placement, design.conditions[steps[setup].condition].setup, lambda: baseline
    )
    return find_bench_change(history, current, job.rig.tolerance, still)


def _apply_change(db: Connection, job: Job, setup: int, change: BenchChange) -> None:
    if runs.row(db, job.run, lock=True)["state"] not in ACTIVE:
        # The run was just paused or cancelled. It must neither lose trials now nor store this reference.
        raise StallError("the run was stopped while a new reference was taken")
    if not change.starts_segment:
        reason = f"the patch was put up again: {change.cause}"
        if count := trials.supersede_setup(db, job.run, setup, reason):
            events.add(db, job.rig.settings.name, job.run, "superseded", f"{count} trials will be redone ({reason})")
        return
    setup_segments = {stored.segment for stored in segments.list_references(db, job.run) if stored.setup == setup}
    # Each of the set-up's segments after its first began with a restart.
    may_restart = len(setup_segments) <= job.rig.settings.checks.restarts
    count = trials.supersede_setup(db, job.run, setup, change.cause) if may_restart else 0
    segments.start_segment(db, job.run, setup, change.cause, count)
