"""Scenes, which only ever gain versions; and the true boxes that a run's frames are judged by."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.core.clock import now
from labd.core.errors import NotFoundError, nearest
from labd.core.scenes import Scene, SceneContent, name_and_version
from labd.core.truth import TrueBox
from labd.store.schema import frames, runs, scenes, trials, truths

Views = Mapping[str, list[TrueBox]]
"""By camera; a user's own file has the camera ""."""

EVERY_STEP = 0
"""The scope of boxes that hold for any step of a computed run that has none of its own."""

_ANCHOR = sa.and_(trials.c.run_id == runs.c.id, trials.c.role == "reference")
_ITS_TRUTH = sa.and_(truths.c.run_id == runs.c.id, truths.c.scope == trials.c.id)
UNALIGNED = sa.and_(runs.c.scene.is_not(None), _ANCHOR, ~sa.exists().where(_ITS_TRUTH).correlate_except(truths))
"""Over runs and trials: a reference to whose frames the run's scene has not been fitted yet."""


def save(db: Connection, name: str, content: SceneContent, by: str) -> Scene:
    latest = find(db, name)
    if latest and latest.content == content:
        return latest
    fields = {"name": name, "version": latest.version + 1 if latest else 1, "created_at": now(), "created_by": by}
    db.execute(scenes.insert().values(**fields, content=content.model_dump(mode="json")))
    return get(db, name)


def find(db: Connection, title: str) -> Scene | None:
    name, version = name_and_version(title)
    query = sa.select(scenes).where(scenes.c.name == name).order_by(scenes.c.version.desc()).limit(1)
    found = db.execute(query.where(scenes.c.version == version) if version is not None else query).mappings().first()
    return Scene(**found) if found else None


def get(db: Connection, title: str) -> Scene:
    if found := find(db, title):
        return found
    known = [scene.title if "@" in title else scene.name for scene in listing(db)]
    raise NotFoundError(f'there is no scene "{title}": {nearest(title, known)}')


def listing(db: Connection) -> list[Scene]:
    """The latest version of each."""
    latest = sa.select(sa.func.max(scenes.c.id)).group_by(scenes.c.name)
    return [
        Scene(**row)
        for row in db.execute(sa.select(scenes).where(scenes.c.id.in_(latest)).order_by(scenes.c.name)).mappings()
    ]


def set_truth(db: Connection, run: int, scope: int, views: Views, problem: str | None = None) -> None:
    """`scope` is a reference's id; or in a computed run, a step."""
    boxes = {camera: [astuple(box) for box in own] for camera, own in views.items()}
    db.execute(truths.insert().values(run_id=run, scope=scope, boxes=boxes, problem=problem))


def clear_truth(db: Connection, run: int) -> None:
    db.execute(truths.delete().where(truths.c.run_id == run))


def truth_of(db: Connection, run_ids: list[int], only: int | None = None) -> dict[tuple[int, int, str], list[TrueBox]]:
    """By run, scope and camera. `only` is a scope."""
    query = sa.select(truths.c.run_id, truths.c.scope, truths.c.boxes).where(truths.c.run_id.in_(run_ids))
    found = db.execute(query if only is None else query.where(truths.c.scope == only))
    return {
        (run, scope, camera): [TrueBox(*box) for box in own]
        for run, scope, views in found
        for camera, own in views.items()
    }


def unaligned(db: Connection, rig: str, run: int | None = None) -> list[tuple[int, int]]:
    """Runs and references."""
    query = sa.select(runs.c.id, trials.c.id).where(runs.c.rig == rig, UNALIGNED)
    return [(own, reference) for own, reference in db.execute(query.where(runs.c.id == run) if run else query)]


def pictures(db: Connection, reference: int) -> dict[str, Any]:
    """A reference's frame from each camera."""
    return {
        row["camera"]: row for row in db.execute(sa.select(frames).where(frames.c.trial_id == reference)).mappings()
    }


def shortfalls(db: Connection, run_ids: list[int]) -> list[str]:
    """A sentence for each run that has good trials whose scene is not, or could not be, fitted."""
    measured = trials.alias()
    used = sa.exists().where(
        measured.c.run_id == runs.c.id,
        measured.c.reference == trials.c.id,
        measured.c.status == "ok",
        measured.c.role == "measure",
    )
    query = sa.select(runs.c.id, runs.c.scene, truths.c.problem).select_from(
        runs.join(trials, _ANCHOR).outerjoin(truths, _ITS_TRUTH)
    )
    query = query.where(
        runs.c.id.in_(run_ids), runs.c.scene.is_not(None), truths.c.scope.is_(None) | truths.c.problem.is_not(None)
    )
    found = {
        run: f"the scene {scene} is not fitted to run {run} ({problem or 'that is under way'})"
        for run, scene, problem in db.execute(query.where(used))
    }
    return list(found.values())
