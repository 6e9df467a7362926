"""Observer studies, their stimuli and their participants. Only a link's hash is stored."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, RowMapping

from labd.core.clock import now
from labd.core.errors import NotFoundError
from labd.core.studies import Participant, Stimulus, Study
from labd.store.erasure import rebuild_responses
from labd.store.schema import assets, participants, studies, study_stimuli, study_trials
from labd.store.tokens import hash_of, new_secret

_TRIAL = study_trials.c
_CODE = sa.literal("P") + sa.cast(participants.c.id, sa.Text)
"""No two studies share a code, so their trials can be analysed together."""


def create(db: Connection, **fields: Any) -> int:
    return int(db.execute(studies.insert().values(created_at=now(), **fields).returning(studies.c.id)).scalar_one())


def add_stimuli(db: Connection, study: int, added: Sequence[Stimulus]) -> None:
    db.execute(study_stimuli.insert().values(study_id=study), [each.model_dump() for each in added])


def get(db: Connection, study: int, lock: bool = False) -> Study:
    return _with_participants(db, [row(db, study, lock)])[0]


def row(db: Connection, study: int, lock: bool = False) -> RowMapping:
    query = sa.select(studies).where(studies.c.id == study)
    if found := db.execute(query.with_for_update() if lock else query).mappings().first():
        return found
    raise NotFoundError(f"there is no study {study}")


def listing(db: Connection, limit: int, before: int | None) -> list[Study]:
    query = sa.select(studies).order_by(studies.c.id.desc()).limit(limit)
    return _with_participants(db, db.execute(query.where(studies.c.id < before) if before else query).mappings().all())


def _with_participants(db: Connection, rows: Sequence[RowMapping]) -> list[Study]:
    p, counts = participants.c, {"trials": _TRIAL.trial, "started": _TRIAL.key, "answered": _TRIAL.response}
    query = sa.select(p.study_id, _CODE.label("code"), p.sha256.is_(None).label("revoked")).join(study_trials)
    query = query.add_columns(*(sa.func.count(column).label(name) for name, column in counts.items()))
    query = query.where(p.study_id.in_([each["id"] for each in rows])).group_by(p.id).order_by(p.id)
    people = defaultdict(list)
    for found in db.execute(query).mappings():
        people[found["study_id"]].append(Participant(**found))
    return [Study(**each, participants=people[each["id"]]) for each in rows]


def stimuli(db: Connection, study: int, only: int | None = None) -> list[Stimulus]:
    s = study_stimuli.c
    query = sa.select(study_stimuli).where(s.study_id == study).order_by(s.practice, s.stimulus)
    return [Stimulus(**each) for each in db.execute(query.where(s.stimulus == only) if only else query).mappings()]


def pictures(db: Connection, study: int) -> dict[int, str | None]:
    """Each stimulus's file, or None if its asset was deleted."""
    s = study_stimuli.c
    query = sa.select(s.stimulus, assets.c.sha256).outerjoin(assets, assets.c.id == s.asset).where(s.study_id == study)
    return {stimulus: sha256 for stimulus, sha256 in db.execute(query.order_by(s.stimulus))}


def delete(db: Connection, study: int) -> set[str]:
    """Returns the files of its pictures."""
    row(db, study, lock=True)
    own = assets.c.id.in_(sa.select(study_stimuli.c.asset).where(study_stimuli.c.study_id == study))
    hashes = set(db.scalars(assets.delete().where(own).returning(assets.c.sha256)))
    db.execute(studies.delete().where(studies.c.id == study))
    rebuild_responses(db)
    return hashes


def add_participant(db: Connection, study: int) -> tuple[int, str]:
    insert = participants.insert().values(study_id=study, created_at=now())
    participant = db.execute(insert.returning(participants.c.id)).scalar_one()
    return participant, db.execute(sa.select(_CODE).where(participants.c.id == participant)).scalar_one()


def add_trials(db: Connection, participant: int, planned: Sequence[Mapping[str, Any]]) -> None:
    db.execute(study_trials.insert().values(participant_id=participant), planned)


def coded(db: Connection, study: int, code: str) -> int:
    row(db, study)
    query = sa.select(participants.c.id).where(participants.c.study_id == study, _CODE.in_([code.upper()]))
    if participant := db.scalar(query):
        return int(participant)
    raise NotFoundError(f'study {study} has no participant "{code}"')


def new_link(db: Connection, participant: int) -> str:
    """Its secret. The one before it stops working."""
    db.execute(
        participants.update().where(participants.c.id == participant).values(sha256=hash_of(own := new_secret()))
    )
    return own


def revoke(db: Connection, study: int, code: str) -> None:
    db.execute(participants.update().where(participants.c.id == coded(db, study, code)).values(sha256=None))


def withdraw(db: Connection, study: int, code: str) -> None:
    db.execute(participants.delete().where(participants.c.id == coded(db, study, code)))
    rebuild_responses(db)


def holder(db: Connection, secret: str, lock: bool = False) -> RowMapping | None:
    """With `lock`, the participant's other tabs wait for the transaction."""
    query = sa.select(participants.c.id, participants.c.study_id, _CODE.label("code"))
    query = query.where(participants.c.sha256 == hash_of(secret))
    return db.execute(query.with_for_update() if lock else query).mappings().first()


def counts(db: Connection, participant: int) -> tuple[int, int]:
    """Of the participant's trials, and of those that were started."""
    query = sa.select(sa.func.count(), sa.func.count(_TRIAL.key)).where(_TRIAL.participant_id == participant)
    total, started = db.execute(query).one()
    return total, started


def trial(db: Connection, participant: int, key: str | None) -> RowMapping | None:
    """The one that was given out under `key`; for None, the first that never was."""
    query = sa.select(study_trials).where(_TRIAL.participant_id == participant, _TRIAL.key == key)
    return db.execute(query.order_by(_TRIAL.trial).limit(1)).mappings().first()


def update_trial(db: Connection, stored: RowMapping, **values: Any) -> None:
    own = sa.and_(_TRIAL.participant_id == stored["participant_id"], _TRIAL.trial == stored["trial"])
    db.execute(study_trials.update().where(own).values(values))


def started_trials(db: Connection, study: int) -> Sequence[RowMapping]:
    query = sa.select(study_trials, _CODE.label("participant")).join(participants)
    query = query.where(participants.c.study_id == study, _TRIAL.key.is_not(None))
    return db.execute(query.order_by(participants.c.id, _TRIAL.trial)).mappings().all()
