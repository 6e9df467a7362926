"""What each camera saw of each condition of a physical run."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.core.conditions import Condition, Step
from labd.core.errors import InvalidError, nearest
from labd.store import designs
from labd.store.schema import frames, steps, trials


@dataclass(frozen=True)
class Sighting:
    """One good trial, through one camera."""

    step: Step
    condition: Condition
    trial: int
    reference: int
    segment: int
    level_set: float | None
    lux_measured: float | None
    frame: int
    """Its first."""
    kept: bool
    """That frame's image."""
    frames: int
    luma: float


def of_run(db: Connection, run: int) -> dict[tuple[int, str], list[Sighting]]:
    """By set-up and camera, one for each condition, all of one segment. Where possible, they share a reference."""
    design, t, f = designs.load(db, run), trials.c, frames.c
    own = t.id, t.reference, t.segment, t.level_set, t.lux_measured
    kept = sa.func.min(sa.case((f.kept, f.id)))
    of_frames = sa.func.coalesce(kept, sa.func.min(f.id)), kept.is_not(None), sa.func.count(), sa.func.avg(f.luma)
    query = sa.select(f.camera, t.step, *own, *of_frames).join_from(trials, frames)
    query = query.where(t.run_id == run, t.status == "ok", t.role == "measure").group_by(f.camera, t.step, *own)
    every = defaultdict(list)
    for row in db.execute(query.order_by(t.id)):
        camera, number, *rest = list[Any](row)
        step = design.steps[number - 1]
        every[step.setup, camera].append(Sighting(step, design.conditions[step.condition], *rest))
    return {key: _one_each(every[key]) for key in sorted(every)}


def of_one_camera(db: Connection, run: int, camera: str | None) -> list[Sighting]:
    """One for each condition that has kept an image, from its first placement. A run's only camera needs no name."""
    found: dict[str, dict[int, Sighting]] = defaultdict(dict)
    for (_, name), own in of_run(db, run).items():
        for each in (each for each in own if each.kept):
            found[name].setdefault(each.step.condition, each)
    if not found:
        raise InvalidError(f"run {run} has no good frame whose image is kept")
    if not camera and len(found) > 1:
        raise InvalidError(f'run {run} has several cameras; give "camera": {", ".join(found)}')
    if camera and camera not in found:
        raise InvalidError(f'run {run} has no camera "{camera[:100]}": {nearest(camera, filter(None, found))}')
    return [each for _, each in sorted(found[camera or next(iter(found))].items())]


def condition_of(db: Connection, frame: int) -> int | None:
    """None for the frame of a reference or a check."""
    own_step = (steps.c.run_id == trials.c.run_id) & (steps.c.step == trials.c.step)
    query = sa.select(steps.c.condition).select_from(frames.join(trials).join(steps, own_step))
    found: int | None = db.scalar(query.where(frames.c.id == frame, trials.c.role == "measure"))
    return found


def first_reference(db: Connection, run: int, camera: str | None) -> int | None:
    t, f = trials.c, frames.c
    query = sa.select(sa.func.min(f.id)).select_from(frames.join(trials))
    found: int | None = db.scalar(
        query.where(f.run_id == run, f.camera == camera, f.kept, t.status == "ok", t.role == "reference")
    )
    return found


def usual_reference(sightings: list[Sighting]) -> int:
    return Counter(each.reference for each in sightings).most_common(1)[0][0]


def _one_each(sightings: list[Sighting]) -> list[Sighting]:
    [(segment, _)] = Counter(each.segment for each in sightings).most_common(1)
    sightings = [each for each in sightings if each.segment == segment]
    usual = usual_reference(sightings)
    ranked = sorted(sightings, key=lambda each: (each.kept, each.reference == usual, -each.trial))
    best = {each.step.condition: each for each in ranked}
    return [best[condition] for condition in sorted(best)]
