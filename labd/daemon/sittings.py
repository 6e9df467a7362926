"""A participant's side of an observer study.

Each trial is given out once, under a key that the page makes up and keeps only in memory. So a retry is harmless, and
a trial whose page has gone stays unanswered: nobody searches a picture for a second time as if it were the first.
"""

from sqlalchemy import Connection, RowMapping

from labd.core.clock import now
from labd.core.errors import ConflictError, LabdError, NotFoundError
from labd.core.studies import Response, Sitting, StudyPlan, Trial
from labd.daemon.house import House
from labd.daemon.studies import need_pictures
from labd.observers.responses import is_on_target
from labd.store import studies


class UnknownLinkError(LabdError):
    status = 401


def participant(db: Connection, secret: str, lock: bool = False) -> RowMapping:
    if found := studies.holder(db, secret, lock):
        return found
    raise UnknownLinkError("this link is unknown or revoked; ask the experimenter for a new one")


def sitting(db: Connection, secret: str) -> Sitting:
    who = participant(db, secret)
    study, upcoming = studies.row(db, who["study_id"]), studies.trial(db, who["id"], None)
    plan, (trials, started) = StudyPlan(**study["plan"]), studies.counts(db, who["id"])
    stimuli = studies.stimuli(db, study["id"])
    return Sitting(
        code=who["code"],
        label=plan.label,
        screen=plan.screen,
        cm_per_px=study["cm_per_px"],
        height_px=max(each.height for each in stimuli),
        blocks=plan.blocks,
        block=upcoming["block"] if upcoming else None,
        trials=trials,
        started=started,
    )


def ready(db: Connection, house: House, secret: str) -> None:
    """So that no trial is used up for want of its picture."""
    who = participant(db, secret)
    if upcoming := studies.trial(db, who["id"], None):
        _png(db, house, who, upcoming)


def start(db: Connection, secret: str, key: str) -> Trial:
    who = participant(db, secret, lock=True)
    if not (trial := studies.trial(db, who["id"], key)):
        if not (trial := studies.trial(db, who["id"], None)):
            raise ConflictError("there is no trial left")
        studies.update_trial(db, trial, key=key, started_at=now())
    return Trial(**trial)


def picture(db: Connection, house: House, secret: str, key: str) -> bytes:
    who = participant(db, secret)
    if (trial := _given(db, who, key))["response"]:
        raise ConflictError("this trial is over")
    return _png(db, house, who, trial)


def _png(db: Connection, house: House, who: RowMapping, trial: RowMapping) -> bytes:
    need_pictures(db, who["study_id"])
    return house.files.read(str(studies.pictures(db, who["study_id"])[trial["stimulus"]]))


def respond(db: Connection, secret: str, key: str, response: Response) -> Sitting:
    who, given = participant(db, secret, lock=True), response.model_dump(mode="json")
    if not (trial := _given(db, who, key))["response"]:
        studies.update_trial(db, trial, response=given)
    elif trial["response"] != given:
        raise ConflictError("this trial has another response already, which stands")
    after = sitting(db, secret)
    if trial["block"] == 0:
        [stimulus] = studies.stimuli(db, who["study_id"], trial["stimulus"])
        after.found = is_on_target(stimulus, response.click, trial["mirrored"])
    return after


def _given(db: Connection, who: RowMapping, key: str) -> RowMapping:
    if trial := studies.trial(db, who["id"], key):
        return trial
    raise NotFoundError("no trial was started under this key")
