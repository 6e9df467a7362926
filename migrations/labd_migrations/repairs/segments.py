"""Gives stored trials their segments, by comparing each run's references as a run does while it captures."""

from datetime import UTC
from functools import cache, partial
from typing import Any

import sqlalchemy as sa

from labd.core.factors import Values
from labd.core.segments import PROVENANCE_KEY, SegmentStart
from labd.rig.bench_state import Reference, find_bench_change
from labd.rig.references import Baseline
from labd.rig.verdicts import Tolerance
from labd_migrations.repairs.tables import IS_GOOD_TRIAL, IS_ON_RIG, condition_values, frames, runs, steps, trials

SENSOR_RESOLUTION_LUX = 1
"""Format 1 does not record the sensor's resolution, so this is that of the coarsest supported sensor."""


def assign_physical_segments(connection: sa.Connection) -> None:
    rig_runs = sa.select(runs.c.id).where(IS_ON_RIG)
    connection.execute(trials.update().where(trials.c.run_id.in_(rig_runs)).values(segment=1))
    references = sa.select(trials.c.run_id).where(trials.c.role == "reference").group_by(trials.c.run_id)
    for run_id in connection.scalars(references.having(sa.func.count() > 1)).all():
        run = connection.execute(sa.select(runs).where(runs.c.id == run_id)).one()
        if starts := _split_run(connection, run):
            provenance = run.provenance | {PROVENANCE_KEY: [start.model_dump(mode="json") for start in starts]}
            message = run.message
            if run.finished_at:
                message = "; ".join([message, *(start.describe() for start in starts[-3:])])
            connection.execute(runs.update().where(runs.c.id == run_id).values(provenance=provenance, message=message))


def assign_counterpart_segments(connection: sa.Connection) -> None:
    """A counterpart's trial has the segment of the reference picture that it was rendered for."""
    digital_runs = sa.select(runs.c.id, runs.c.provenance).where(runs.c.kind == "digital")
    for run in connection.execute(digital_runs).all():
        groups = run.provenance.get("pinned", {}).get("groups", [])
        for group in groups:
            source = sa.select(trials.c.segment).where(
                trials.c.id == frames.c.trial_id, frames.c.id == group["own"]["frame"]
            )
            group["segment"] = connection.scalar(source) or 1  # The physical run may have been deleted.
            update = trials.update().where(trials.c.run_id == run.id, trials.c.step.between(*group["steps"]))
            connection.execute(update.values(segment=group["segment"]))
        if groups:
            connection.execute(runs.update().where(runs.c.id == run.id).values(provenance=run.provenance))


def _split_run(connection: sa.Connection, run: sa.Row[Any]) -> list[SegmentStart]:
    """Set the segment of the trials that follow each change of the bench, and return the changes."""

    @cache
    def load_baseline(trial_id: int) -> Baseline:
        return Baseline.from_json(
            connection.execute(sa.select(trials.c.look).where(trials.c.id == trial_id)).scalar_one()
        )

    in_run = trials.c.run_id == run.id
    tolerance = Tolerance(run.provenance["settings"]["checks"]["tolerance_percent"] / 100, SENSOR_RESOLUTION_LUX)
    used = set(connection.scalars(sa.select(trials.c.reference).where(in_run, IS_GOOD_TRIAL).distinct()))
    query = sa.select(trials.c.id, trials.c.setup, trials.c.started_at)
    query = query.where(in_run, trials.c.role == "reference", ~trials.c.forgiven).order_by(trials.c.id)
    history: list[Reference] = []
    starts: list[SegmentStart] = []
    for row in connection.execute(query).all():
        placement, values = _read_setup(connection, run.id, row.setup)
        current = Reference(row.setup, placement, values, partial(load_baseline, row.id), row.id in used)
        # A patch that was put up again starts a segment too, since its earlier trials cannot be measured again.
        if change := find_bench_change(history, current, tolerance, run.plan.get("still", True)):
            segment = len(starts) + 2
            at = row.started_at.replace(tzinfo=UTC)
            starts.append(
                SegmentStart(segment=segment, setup=row.setup, at=at, cause=change.cause, superseded_trials=0)
            )
            connection.execute(trials.update().where(in_run, trials.c.id >= row.id).values(segment=segment))
            history = []
        history.append(current)
    return starts


def _read_setup(connection: sa.Connection, run_id: int, setup: int) -> tuple[int, Values]:
    """Return the set-up's placement and its manual factors."""
    step = connection.execute(sa.select(steps).where(steps.c.run_id == run_id, steps.c.setup == setup).limit(1)).one()
    c = condition_values.c
    rows = connection.execute(
        sa.select(condition_values).where(c.run_id == run_id, c.condition == step.condition, c.manual)
    )
    return step.placement, {row.name: row.number if row.text is None else row.text for row in rows}
