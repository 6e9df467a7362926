"""Repairs scoring requests: those of a cancelled rescore, and a counterpart's swapped names."""

import sqlalchemy as sa

from labd_migrations.repairs.tables import events, requests, runs


def restore_runs_with_cancelled_rescore(connection: sa.Connection) -> None:
    """Format 1 left a finished run `cancelled`, with unreadable tables, if its rescore was cancelled."""
    cancelled = sa.select(runs.c.id, runs.c.frames_ok).where(runs.c.state == "cancelled", runs.c.captured)
    for run in connection.execute(cancelled).all():
        outcomes = sa.select(events).where(
            events.c.run == run.id, events.c.kind.in_(["completed", "incomplete", "redo"])
        )
        outcome = connection.execute(outcomes.order_by(events.c.id.desc()).limit(1)).first()
        if outcome is None or outcome.kind == "redo":
            continue
        restored = {"state": outcome.kind, "message": outcome.message, "finished_at": outcome.at}
        connection.execute(runs.update().where(runs.c.id == run.id).values(restored))
        halted = sa.select(requests).where(requests.c.run_id == run.id, requests.c.halted == "the run was cancelled")
        for request in connection.execute(halted).all():
            is_unfinished = request.scored < run.frames_ok
            # The outcome names each detector that was unfinished before the rescore.
            was_added = is_unfinished and f"; {request.name} has scored" not in outcome.message
            reason = "the rescore was cancelled" if is_unfinished else None
            update = requests.update().where(requests.c.id == request.id)
            connection.execute(update.values(halted=reason, provisional=was_added, withdrawn=was_added))


def correct_counterpart_names(connection: sa.Connection) -> None:
    """Format 1 could pair a counterpart's detectors with each other's names."""
    for run in connection.execute(sa.select(runs.c.id, runs.c.plan).where(runs.c.kind == "digital")).all():
        if not run.plan.get("imitate") or run.plan.get("detectors"):
            continue
        originals = sa.select(requests.c.detector_id, requests.c.name).where(requests.c.run_id == run.plan["imitate"])
        original_names = {row.detector_id: row.name for row in connection.execute(originals)}
        stored_names = {}
        expected_names = {}
        for request in connection.execute(sa.select(requests).where(requests.c.run_id == run.id)):
            # Without the physical run, the model's default name is the only evidence.
            default_name = request.identity["model"].removesuffix(".pt").removesuffix(".weights")
            stored_names[request.id] = request.name
            expected_names[request.id] = original_names.get(request.detector_id, default_name)
        # A later rescore may have added a detector under a name of its own, which was never swapped.
        swapped = {
            request_id: name
            for request_id, name in expected_names.items()
            if name != stored_names[request_id] and stored_names[request_id] in expected_names.values()
        }
        if sorted(swapped.values()) == sorted(stored_names[request_id] for request_id in swapped):
            for request_id, name in swapped.items():
                connection.execute(requests.update().where(requests.c.id == request_id).values(name=name))
