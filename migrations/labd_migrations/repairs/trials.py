"""Withdraws the trials that a cancelled or failed run accepted after its last reference check."""

import sqlalchemy as sa

from labd_migrations.repairs.tables import IS_GOOD_TRIAL, IS_ON_RIG, frames, requests, runs, scorings, trials

REASON = "no closing check: the run ended before the next reference check"


def supersede_unchecked_trials(connection: sa.Connection) -> None:
    ended_early = sa.select(runs.c.id).where(IS_ON_RIG, runs.c.state.in_(["cancelled", "failed"]), ~runs.c.captured)
    for run_id in connection.scalars(ended_early).all():
        in_run = trials.c.run_id == run_id
        checks = sa.select(sa.func.max(trials.c.id)).where(
            in_run, trials.c.role == "check", trials.c.status != "rejected"
        )
        unchecked = trials.update().where(
            in_run,
            trials.c.role == "measure",
            trials.c.status.in_(["ok", "unreachable"]),
            trials.c.id > (connection.scalar(checks) or 0),
        )
        if connection.execute(unchecked.values(status="superseded", reason=REASON)).rowcount:
            _recount_run(connection, run_id)


def _recount_run(connection: sa.Connection, run_id: int) -> None:
    good_trials = sa.select(trials.c.id).where(trials.c.run_id == run_id, IS_GOOD_TRIAL)
    good_frames = sa.select(frames.c.id).where(frames.c.trial_id.in_(good_trials))
    step_count = connection.scalar(sa.select(sa.func.count()).select_from(good_trials.subquery()))
    frame_count = connection.scalar(sa.select(sa.func.count()).select_from(good_frames.subquery()))
    connection.execute(runs.update().where(runs.c.id == run_id).values(steps_ok=step_count, frames_ok=frame_count))
    for request in connection.execute(sa.select(requests).where(requests.c.run_id == run_id)).all():
        counts = sa.select(sa.func.count(), sa.func.count(scorings.c.error))
        counts = counts.where(scorings.c.detector_id == request.detector_id, scorings.c.frame_id.in_(good_frames))
        total, failed = connection.execute(counts).one()
        connection.execute(
            requests.update().where(requests.c.id == request.id).values(scored=total - failed, failed=failed)
        )
