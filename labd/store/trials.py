"""Trials: committing them, doubting them, and finding the steps that still need one."""

from collections import Counter
from dataclasses import dataclass
from itertools import batched
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, RowMapping

from labd.core.errors import NotFoundError
from labd.core.trials import TrialRecord
from labd.store import runs, scorings
from labd.store.schema import frames, steps, trials

FAILED_CHECK = "the next check failed"
NO_CLOSING_CHECK = "no closing check: the run ended before the next reference check"
_STANDS = trials.c.status.in_(["ok", "unreachable"])


@dataclass(frozen=True)
class Tally:
    settled: set[int]
    """Steps with an `ok` or `unreachable` trial."""
    rejections: dict[int, int]


def add(db: Connection, run: int, *records: TrialRecord) -> int:
    """The frames' files must be on disk already. Returns the last trial's id."""
    current = runs.row(db, run, lock=True)
    rows = [{name: value for name, value in vars(record).items() if name != "frames"} for record in records]
    insert = trials.insert().values(run_id=run).returning(trials.c.id, sort_by_parameter_order=True)
    ids: list[int] = list(db.scalars(insert, rows))
    good = {
        trial for trial, record in zip(ids, records, strict=True) if record.role == "measure" and record.status == "ok"
    }
    images = (
        vars(frame) | {"trial_id": trial} for trial, record in zip(ids, records, strict=True) for frame in record.frames
    )
    new_frames = 0
    for batch in batched(images, 2000):
        db.execute(frames.insert().values(run_id=run), batch)
        new_frames += sum(image["trial_id"] in good for image in batch)
    if good:
        runs.update(db, run, steps_ok=current["steps_ok"] + len(good), frames_ok=current["frames_ok"] + new_frames)
    return ids[-1]


def tally(db: Connection, run: int) -> Tally:
    own = sa.select(trials.c.step).where(trials.c.run_id == run, trials.c.role == "measure")
    rejected = own.where(trials.c.status == "rejected", ~trials.c.forgiven)
    return Tally(set(db.scalars(own.where(_STANDS))), Counter(db.scalars(rejected)))


def reference(db: Connection, run: int, setup: int) -> RowMapping | None:
    """The reference that stands for a set-up."""
    return _last_reference(db, run, sa.and_(trials.c.setup == setup, _STANDS))


def previous_reference(db: Connection, run: int) -> RowMapping | None:
    """The run's latest, even if retired; but not one from a set-up that a person asked to have redone."""
    return _last_reference(db, run, ~trials.c.forgiven)


def _last_reference(db: Connection, run: int, which: sa.ColumnElement[bool]) -> RowMapping | None:
    query = sa.select(trials.c.id, trials.c.setup, trials.c.segment, trials.c.look).where(
        trials.c.run_id == run, trials.c.role == "reference", which
    )
    return db.execute(query.order_by(trials.c.id.desc()).limit(1)).mappings().first()


def unchecked_setup(db: Connection, run: int) -> int | None:
    """The set-up of the trials that no check has followed yet, if there are any."""
    return db.scalar(sa.select(trials.c.setup).where(select_unchecked(db, run)).limit(1)) or None


def supersede_unchecked(db: Connection, run: int, reason: str) -> int:
    return _supersede(db, run, select_unchecked(db, run), reason)


def explain_superseded(db: Connection, run: int, cause: str) -> None:
    """Gives the trials that were superseded as `FAILED_CHECK` their cause, which takes longer to find."""
    db.execute(trials.update().where(trials.c.run_id == run, trials.c.reason == FAILED_CHECK).values(reason=cause))


def supersede_setup(db: Connection, run: int, setup: int, reason: str) -> int:
    return _supersede(db, run, trials.c.setup == setup, reason)


def retire_references(db: Connection, run: int, setup: int, reason: str) -> None:
    _supersede(db, run, sa.and_(trials.c.role == "reference", trials.c.setup == setup), reason)


def redo(db: Connection, run: int, setup: int | None, reason: str) -> int:
    """Doubts everything in one set-up; by default the last that has trials. Returns its number."""
    own = trials.c.run_id == run
    if setup is None:
        setup = db.scalar(sa.select(trials.c.setup).where(own).order_by(trials.c.id.desc()).limit(1)) or 1
    count = db.scalar(sa.select(sa.func.max(steps.c.setup)).where(steps.c.run_id == run))
    if not 1 <= setup <= (count or 0):
        raise NotFoundError(f"run {run} has no set-up {setup}; it has 1 to {count}")
    supersede_setup(db, run, setup, reason)
    db.execute(trials.update().where(own, trials.c.setup == setup).values(forgiven=True))
    return setup


def looks(db: Connection, run: int) -> list[tuple[int, dict[str, Any]]]:
    """Each good step, with its look."""
    good = sa.select(trials.c.step, trials.c.look).where(trials.c.run_id == run, trials.c.role == "measure", _STANDS)
    return [(step, look) for step, look in db.execute(good)]


def count_by_status(db: Connection, run: int) -> dict[str, int]:
    counted = sa.select(trials.c.status, sa.func.count()).where(trials.c.run_id == run, trials.c.role == "measure")
    return {status: count for status, count in db.execute(counted.group_by(trials.c.status))}


def first_failure(db: Connection, run: int) -> str | None:
    """The last reason given for the first step that has no good trial."""
    own = sa.and_(trials.c.run_id == run, trials.c.role == "measure")
    good = sa.select(trials.c.step).where(own, trials.c.status == "ok")
    failed = sa.select(trials.c.reason).where(own, trials.c.step.not_in(good))
    return db.scalar(failed.order_by(trials.c.step, trials.c.id.desc()).limit(1)) or None


def shapes(db: Connection, run: int) -> list[tuple[str | None, int, int, int]]:
    """Camera, step, width and height, once for each good step and camera."""
    query = sa.select(frames.c.camera, trials.c.step, frames.c.width, frames.c.height).join(trials).distinct()
    good = query.where(frames.c.run_id == run, trials.c.status == "ok", trials.c.role == "measure")
    return [(camera, step, width, height) for camera, step, width, height in db.execute(good)]


def first_frame(db: Connection, trial: int) -> RowMapping | None:
    """Of those whose image is kept."""
    return (
        db.execute(sa.select(frames).where(frames.c.trial_id == trial, frames.c.kept).order_by(frames.c.id).limit(1))
        .mappings()
        .first()
    )


def row(db: Connection, trial: int) -> RowMapping:
    return db.execute(sa.select(trials).where(trials.c.id == trial)).mappings().one()


def frame(db: Connection, frame: int) -> RowMapping:
    found = db.execute(sa.select(frames).where(frames.c.id == frame)).mappings().first()
    if found is None:
        raise NotFoundError(f"there is no frame {frame}")
    return found


def select_unchecked(db: Connection, run: int) -> sa.ColumnElement[bool]:
    """Return the condition that matches the run's accepted trials after its last passed reference check."""
    own = trials.c.run_id == run
    checks = sa.select(sa.func.max(trials.c.id)).where(own, trials.c.role == "check", trials.c.status != "rejected")
    return sa.and_(own, trials.c.role == "measure", trials.c.id > (db.scalar(checks) or 0), _STANDS)


def _supersede(db: Connection, run: int, which: sa.ColumnElement[bool], reason: str) -> int:
    current = runs.row(db, run, lock=True)
    doubted = sa.and_(trials.c.run_id == run, _STANDS, which)
    counted = sa.and_(doubted, trials.c.role == "measure", trials.c.status == "ok")
    lost_frames = sa.select(frames.c.id).where(frames.c.trial_id.in_(sa.select(trials.c.id).where(counted)))
    steps_lost = db.execute(sa.select(sa.func.count()).where(counted)).scalar_one()
    frames_lost = db.execute(sa.select(sa.func.count()).select_from(lost_frames.subquery())).scalar_one()
    scorings.discount(db, run, lost_frames)
    runs.update(db, run, steps_ok=current["steps_ok"] - steps_lost, frames_ok=current["frames_ok"] - frames_lost)
    db.execute(trials.update().where(doubted).values(status="superseded", reason=reason))
    return steps_lost
