"""The segments of physical runs, and the references that belong to each."""

from collections import defaultdict
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.core.clock import now
from labd.core.segments import PROVENANCE_KEY, SegmentStart, list_segment_starts
from labd.store import events, runs
from labd.store.schema import trials

_IS_GOOD = sa.and_(trials.c.role == "measure", trials.c.status == "ok")


@dataclass(frozen=True)
class StoredReference:
    trial_id: int
    setup: int
    segment: int
    has_trials: bool
    """Whether any `ok` trial was measured under it."""


def get_current_segment(db: Connection, run_id: int) -> int:
    return 1 + len(list_segment_starts(runs.row(db, run_id)["provenance"]))


def start_segment(db: Connection, run_id: int, setup: int, cause: str, superseded_trials: int) -> None:
    """Record a lasting change of the bench in the run's provenance and events."""
    rig_name = runs.row(db, run_id, lock=True)["rig"]
    starts = list_segment_starts(runs.row(db, run_id)["provenance"])
    start = SegmentStart(
        segment=len(starts) + 2, setup=setup, at=now(), cause=cause, superseded_trials=superseded_trials
    )
    runs.add_provenance(db, run_id, **{PROVENANCE_KEY: [entry.model_dump(mode="json") for entry in (*starts, start)]})
    events.add(db, rig_name, run_id, "segment", start.describe())


def list_references(db: Connection, run_id: int) -> list[StoredReference]:
    """Return the run's references in order, retired ones included, but none that `labd redo` withdrew."""
    used = set(db.scalars(sa.select(trials.c.reference).where(trials.c.run_id == run_id, _IS_GOOD).distinct()))
    query = sa.select(trials.c.id, trials.c.setup, trials.c.segment)
    query = query.where(trials.c.run_id == run_id, trials.c.role == "reference", ~trials.c.forgiven)
    return [
        StoredReference(row.id, row.setup, row.segment, row.id in used)
        for row in db.execute(query.order_by(trials.c.id))
    ]


def list_segments_by_setup(db: Connection, run_id: int) -> dict[int, list[int]]:
    """Return, for each set-up, the segments in which it has good trials."""
    query = sa.select(trials.c.setup, trials.c.segment).distinct()
    query = query.where(trials.c.run_id == run_id, _IS_GOOD, trials.c.segment.is_not(None))
    segments = defaultdict(list)
    for row in db.execute(query.order_by(trials.c.setup, trials.c.segment)):
        segments[row.setup].append(row.segment)
    return dict(segments)
