"""Which detectors a run asks for, the frames that they have yet to see, and what they found."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, RowMapping
from sqlalchemy.dialects import postgresql, sqlite

from labd.core.runs import State
from labd.core.scoring import Identity, Scored, get_default_label
from labd.store import runs as run_store
from labd.store.scenes import UNALIGNED
from labd.store.schema import detectors, frames, requests, runs, scorings, trials

_GOOD = sa.and_(trials.c.id == frames.c.trial_id, trials.c.status == "ok", trials.c.role == "measure")
_OWED = sa.and_(requests.c.halted.is_(None), requests.c.scored + requests.c.failed < runs.c.frames_ok)


@dataclass(frozen=True)
class Request:
    id: int
    run: int
    detector: int
    identity: Identity
    priority: int
    captured: bool
    """Whether scoring is all that is left of the run."""


@dataclass(frozen=True)
class LabeledDetector:
    label: str
    identity: Identity


def request(
    db: Connection,
    run: int,
    identity: Identity,
    name: str | None = None,
    rig: str | None = None,
    provisional: bool = False,
) -> None:
    """Asks for a detector. Asking again retries whatever it failed on. `rig` scores it in place of the run's own.

    `provisional` applies only to a detector that the run does not have; see `cancel_rescore`.
    """
    run_store.row(db, run, lock=True)
    insert: Any = sqlite.insert if db.dialect.name == "sqlite" else postgresql.insert
    db.execute(
        insert(detectors)
        .values(key=identity.key, labels=identity.labels, settings=identity.settings)
        .on_conflict_do_nothing()
    )
    detector = db.scalar(sa.select(detectors.c.id).where(detectors.c.key == identity.key))
    own = scorings.c.frame_id.in_(sa.select(frames.c.id).where(frames.c.run_id == run))
    db.execute(scorings.delete().where(own, scorings.c.detector_id == detector, scorings.c.error.is_not(None)))
    name = name or get_default_label(identity.model)
    namesake = sa.select(requests.c.identity).where(
        requests.c.run_id == run, requests.c.name == name, requests.c.detector_id != detector
    )
    if other := db.scalar(namesake):
        differs = [f"{key}={value}" for key, value in identity.settings.items() if other["settings"].get(key) != value]
        name = f"{name} ({', '.join(differs)[:60]})" if differs else name
    fresh = {"identity": identity.model_dump(mode="json"), "halted": None, "failed": 0, "rig": rig, "withdrawn": False}
    asked = insert(requests).values(run_id=run, detector_id=detector, name=name, provisional=provisional, **fresh)
    db.execute(asked.on_conflict_do_update(index_elements=["run_id", "detector_id"], set_=fresh))


def list_run_detectors(db: Connection, run_id: int) -> list[LabeledDetector]:
    """Return the detectors of `run_id` in the order in which they were requested."""
    query = sa.select(requests.c.name, requests.c.identity).where(requests.c.run_id == run_id, ~requests.c.withdrawn)
    return [LabeledDetector(row.name, Identity(**row.identity)) for row in db.execute(query.order_by(requests.c.id))]


def names(db: Connection, run: int) -> list[str]:
    return [detector.label for detector in list_run_detectors(db, run)]


def identities(db: Connection, run: int) -> list[Identity]:
    return [detector.identity for detector in list_run_detectors(db, run)]


def owed(db: Connection, rig: str) -> list[Request]:
    """The scoring lane's to-do list. At equal priority, a run on the bench goes first, and a cancelled one last."""
    held = sa.and_(runs.c.state == State.PAUSED, runs.c.captured)
    query = sa.select(requests, runs.c.priority, runs.c.captured).join(runs)
    query = query.where(sa.func.coalesce(requests.c.rig, runs.c.rig) == rig, _OWED, ~held)
    order = runs.c.priority.desc(), runs.c.state == State.CANCELLED, runs.c.captured, runs.c.position, runs.c.id
    return [
        Request(row.id, row.run_id, row.detector_id, Identity(**row.identity), row.priority, row.captured)
        for row in db.execute(query.order_by(*order, requests.c.scored))
    ]


def count_pending(db: Connection, rig: str) -> int:
    """Return the number of scorings that the rig's daemon has yet to make, whatever the state of their runs."""
    remaining = sa.func.sum(runs.c.frames_ok - requests.c.scored - requests.c.failed)
    query = sa.select(remaining).join_from(requests, runs)
    return int(db.scalar(query.where(sa.func.coalesce(requests.c.rig, runs.c.rig) == rig, _OWED)) or 0)


def unscored(db: Connection, asked: Request, after: int, limit: int) -> list[RowMapping]:
    query = sa.select(frames).where(frames.c.run_id == asked.run, frames.c.id > after)
    return list(db.execute(query.where(_GOOD, ~_done(asked)).order_by(frames.c.id).limit(limit)).mappings())


def _done(asked: Request) -> sa.Exists:
    return sa.exists().where(scorings.c.frame_id == frames.c.id, scorings.c.detector_id == asked.detector)


def add(db: Connection, asked: Request, frame_ids: list[int], scored: Scored) -> None:
    run_store.row(db, asked.run, lock=True)
    results = dict(zip(frame_ids, scored.scorings, strict=True))
    # Since its frames were handed out, a trial may have been superseded, or another daemon may have scored them.
    wanted = sa.select(frames.c.id).where(frames.c.id.in_(results), _GOOD, ~_done(asked))
    good = {frame: results[frame] for frame in db.scalars(wanted)}
    if good:
        rows = [{"frame_id": frame, "boxes": result.boxes, "error": result.error} for frame, result in good.items()]
        db.execute(scorings.insert().values(detector_id=asked.detector), rows)
    failed = sum(result.error is not None for result in good.values())
    counts = {"scored": requests.c.scored + len(good) - failed, "failed": requests.c.failed + failed}
    runtime = {"runtime": scored.runtime} if scored.runtime else {}
    db.execute(requests.update().where(requests.c.id == asked.id).values(**counts, **runtime))


def discount(db: Connection, run: int, lost_frames: sa.Select[Any]) -> None:
    """Takes frames that no longer count out of the run's totals."""
    lost = sa.select(scorings.c.detector_id, sa.func.count(), sa.func.count(scorings.c.error))
    lost = lost.where(scorings.c.frame_id.in_(lost_frames)).group_by(scorings.c.detector_id)
    for detector, total, failed in db.execute(lost).all():
        counts = {"scored": requests.c.scored - (total - failed), "failed": requests.c.failed - failed}
        db.execute(requests.update().where(requests.c.run_id == run, requests.c.detector_id == detector).values(counts))


def halt(db: Connection, run: int, reason: str | None, request: int | None = None) -> None:
    """With no reason, scoring goes on."""
    which = requests.c.run_id == run if request is None else requests.c.id == request
    db.execute(requests.update().where(which, ~requests.c.withdrawn).values(halted=reason))


def cancel_rescore(db: Connection, run_id: int) -> None:
    """Stop the run's unfinished requests, and withdraw those that the rescore in progress added."""
    frame_count = run_store.row(db, run_id, lock=True)["frames_ok"]
    unfinished = requests.c.run_id == run_id, requests.c.scored < frame_count, requests.c.halted.is_(None)
    values = {"halted": "the rescore was cancelled", "withdrawn": requests.c.provisional}
    db.execute(requests.update().where(*unfinished).values(values))


def accept_provisional(db: Connection, run_id: int) -> None:
    """Make the detectors that a finished rescore added permanent."""
    db.execute(requests.update().where(requests.c.run_id == run_id, ~requests.c.withdrawn).values(provisional=False))


def ripe(db: Connection, rig: str) -> list[int]:
    """Runs whose capture is over and that are owed no more scorings."""
    waiting = sa.exists().where(requests.c.run_id == runs.c.id, _OWED)
    ours = (runs.c.rig == rig) | sa.exists().where(requests.c.run_id == runs.c.id, requests.c.rig == rig)
    scoring = sa.and_(ours, runs.c.captured, runs.c.state.in_([State.SCORING, State.STALLED]))
    return list(
        db.scalars(sa.select(runs.c.id).where(scoring, ~waiting, ~sa.exists().where(UNALIGNED).correlate(runs)))
    )


def shortfalls(db: Connection, run_ids: list[int] | sa.Select[Any], request_ids: list[int] | None = None) -> list[str]:
    """A sentence for each detector that has no result for some frame of these runs."""
    short = sa.select(requests, runs.c.frames_ok).join(runs).where(runs.c.id.in_(run_ids))
    short = short.where(~requests.c.withdrawn if request_ids is None else requests.c.id.in_(request_ids))
    sentences = []
    for row in db.execute(short.where(requests.c.scored < runs.c.frames_ok).order_by(requests.c.id)).all():
        why = row.halted or "scoring is under way"
        if row.failed and not row.halted:
            errors = sa.select(scorings.c.error).join_from(scorings, frames).where(frames.c.run_id == row.run_id, _GOOD)
            errors = errors.where(scorings.c.detector_id == row.detector_id, scorings.c.error.is_not(None))
            why = f"{row.failed} failed, the first with: {db.scalar(errors.limit(1))}"
        sentences.append(f"{row.name} has scored {row.scored} of run {row.run_id}'s {row.frames_ok} frames ({why})")
    return sentences
