"""Runs: making them, reading them, and moving them between states."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, RowMapping

from labd.core.clock import now
from labd.core.errors import ConflictError, NotFoundError
from labd.core.runs import ACTIVE, FINISHED, MOVES, Progress, Run, RunDetail, State
from labd.store import events
from labd.store.schema import assets, requests, runs

QUEUE_ORDER = (runs.c.priority.desc(), runs.c.position, runs.c.id)
_DONE = {"start": "it has its turn", "recover": "it is going again", "score": "every step has been tried"}
_SUMMARY = [column for column in runs.c if column.name not in {"plan", "provenance"}]


def create(db: Connection, **fields: Any) -> int:
    last = db.scalar(sa.select(sa.func.max(runs.c.position)).where(runs.c.state.not_in(FINISHED)))
    values = {"state": State.QUEUED, "created_at": now(), "position": (last or 0) + 1, **fields}
    run: int = db.execute(runs.insert().values(values).returning(runs.c.id)).scalar_one()
    events.add(db, fields["rig"], run, "queued", f"submitted by {fields['submitted_by']}")
    return run


def row(db: Connection, run: int, lock: bool = False) -> RowMapping:
    """With `lock`, other changes to this run wait for the transaction, which keeps its counts exact."""
    query = sa.select(*(_SUMMARY if lock else runs.c)).where(runs.c.id == run)
    found = db.execute(query.with_for_update(key_share=True) if lock else query).mappings().first()
    if found is None:
        raise NotFoundError(f"there is no run {run}")
    return found


def state(db: Connection, run: int) -> State:
    if found := db.scalar(sa.select(runs.c.state).where(runs.c.id == run)):
        return State(found)
    raise NotFoundError(f"there is no run {run}")


def steps_ok(db: Connection, run: int) -> int:
    return int(db.execute(sa.select(runs.c.steps_ok).where(runs.c.id == run)).scalar_one())


def by_key(db: Connection, key: str, request_sha256: str) -> int | None:
    found = db.execute(sa.select(runs.c.id, runs.c.request_sha256).where(runs.c.idempotency_key == key)).first()
    if found and found.request_sha256 != request_sha256:
        raise ConflictError(f"this Idempotency-Key made run {found.id}, from another plan; use a new key")
    return found.id if found else None


def update(db: Connection, /, run: int, **fields: Any) -> None:
    db.execute(runs.update().where(runs.c.id == run).values(fields))


def add_provenance(db: Connection, run: int, **entries: Any) -> None:
    row(db, run, lock=True)
    update(db, run, provenance=row(db, run)["provenance"] | entries)


def move(db: Connection, run: int, name: str, message: str | None = None, **fields: Any) -> None:
    """Makes one of `MOVES`, and logs it as an event."""
    current = row(db, run, lock=True)
    allowed, state = MOVES[name]
    if current["state"] not in allowed:
        raise ConflictError(f"cannot {name} run {run}: it is {current['state']}")
    if fields.get("captured", current["captured"]) and state in {State.QUEUED, State.RUNNING}:
        state = State.SCORING
    if (state, message) == (current["state"], current["message"]) and not fields:
        return
    if state is State.RUNNING:
        fields["started_at"] = current["started_at"] or now()
    update(db, run, state=state, message=message, finished_at=now() if state in FINISHED else None, **fields)
    events.add(db, current["rig"], run, state, message or _DONE.get(name, name))


def try_move(db: Connection, /, run: int, name: str, message: str | None = None, **fields: Any) -> bool:
    """For the lanes, which may find that a person has just paused or cancelled the run."""
    try:
        move(db, run, name, message, **fields)
    except ConflictError, NotFoundError:
        return False
    return True


def queue(db: Connection, rig: str, kinds: Collection[str]) -> list[RowMapping]:
    """The runs that hold or want a lane, in the order in which they get it."""
    wanted = sa.and_(runs.c.rig == rig, runs.c.kind.in_(kinds), runs.c.state.in_({State.QUEUED, *ACTIVE}))
    query = sa.select(*_SUMMARY).where(wanted, ~runs.c.captured)
    return list(db.execute(query.order_by(runs.c.state == State.QUEUED, *QUEUE_ORDER)).mappings())


def reorder(db: Connection, run: int, priority: int | None, before: int | None) -> None:
    if row(db, run, lock=True)["state"] in FINISHED:
        raise ConflictError(f"run {run} has finished, so it has no place in the queue")
    if priority is not None:
        update(db, run, priority=priority)
    if before is not None:
        other = row(db, before)
        if other["state"] in FINISHED:
            raise ConflictError(f"run {before} has finished, so it has no place in the queue")
        behind = sa.and_(runs.c.position >= other["position"], runs.c.state.not_in(FINISHED))
        db.execute(runs.update().where(behind).values(position=runs.c.position + 1))
        update(db, run, priority=other["priority"], position=other["position"])


def count_by_state(db: Connection, rig: str) -> dict[str, int]:
    counted = sa.select(runs.c.state, sa.func.count()).where(runs.c.rig == rig).group_by(runs.c.state)
    return {state: count for state, count in db.execute(counted)}


def listing(
    db: Connection,
    states: Collection[State] = (),
    limit: int = 100,
    before: int | None = None,
    search: str | None = None,
    rig: str | None = None,
) -> list[Run]:
    """Newest first; but if only unfinished states are asked for, in the queue's order."""
    query = sa.select(*_SUMMARY, *_counts()).limit(limit)
    if states:
        query = query.where(runs.c.state.in_(states))
    if before is not None:
        query = query.where(runs.c.id < before)
    if rig:
        query = query.where(runs.c.rig == rig)
    if search:
        texts = runs.c.name, runs.c.notes, sa.cast(runs.c.tags, sa.Text)
        query = query.where(sa.or_(*(text.icontains(search, autoescape=True) for text in texts)))
    order = QUEUE_ORDER if states and FINISHED.isdisjoint(states) else (runs.c.id.desc(),)
    found = db.execute(query.order_by(*order)).mappings().all()
    made = _assets(db, [each["id"] for each in found])
    return [Run(**_fields(each), assets=made[each["id"]]) for each in found]


def brief(db: Connection, run: int) -> Run:
    found = db.execute(sa.select(*_SUMMARY, *_counts()).where(runs.c.id == run)).mappings().first()
    if found is None:
        raise NotFoundError(f"there is no run {run}")
    return Run(**_fields(found), assets=_assets(db, [run])[run])


def get(db: Connection, run: int) -> RunDetail:
    summary, stored = brief(db, run), row(db, run)
    query = sa.select(requests.c.identity, requests.c.runtime).where(requests.c.run_id == run, ~requests.c.withdrawn)
    asked = db.execute(query.order_by(requests.c.id))
    detectors = [{**identity, "labels": len(identity["labels"]), "runtime": runtime} for identity, runtime in asked]
    return RunDetail(**vars(summary), plan=stored["plan"], provenance=stored["provenance"] | {"detectors": detectors})


def _assets(db: Connection, run_ids: list[int]) -> dict[int, list[int]]:
    made = defaultdict(list)
    for run, asset in db.execute(sa.select(assets.c.run, assets.c.id).where(assets.c.run.in_(run_ids)).order_by("id")):
        made[run].append(asset)
    return made


def _counts() -> list[sa.Label[Any]]:
    totals = {"detectors": sa.func.count(), "scored": sa.func.coalesce(sa.func.sum(requests.c.scored), 0)}
    own = sa.and_(requests.c.run_id == runs.c.id, ~requests.c.withdrawn)
    return [sa.select(total).where(own).scalar_subquery().label(name) for name, total in totals.items()]


def _fields(found: RowMapping) -> dict[str, Any]:
    progress = Progress(
        steps=found["steps"],
        steps_ok=found["steps_ok"],
        scorings=found["frames_ok"] * found["detectors"],
        scorings_done=found["scored"],
    )
    left = None
    if found["captured"] or found["state"] in FINISHED:
        left = 0.0
    elif found["step_s"] is not None:
        left = round(found["step_s"] * (found["steps"] - found["steps_ok"]), 1)
    return {**found, "progress": progress, "time_left_s": left, "has_truth": found["truth"] is not None}
