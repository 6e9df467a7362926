"""A user's own files: their factors, their true boxes and their frames."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import batched
from typing import Any

from sqlalchemy import Connection

from labd.core.assets import Asset, asset_id
from labd.core.conditions import Condition, Design
from labd.core.errors import InvalidError, NotFoundError, TooLargeError
from labd.core.plans.media import MediaPlan
from labd.core.scoring import Identity
from labd.core.trials import FrameRecord
from labd.core.truth import TrueBox
from labd.daemon import truth
from labd.daemon.house import House
from labd.daemon.kinds.job import Job, Layout, Made
from labd.daemon.scenes import labels_in
from labd.labels import factors
from labd.labels.assignment import Assignment, assign_factors, assign_media_labels
from labd.labels.labelled import Labelled
from labd.labels.text import about
from labd.store import assets, scenes

FILES_AT_ONCE = 64
INSPECT_S = 600
SLOWEST_BYTES_PER_S = 20_000
"""A video is decoded whole before it is accepted."""


async def lay_out(house: House, plan: MediaPlan, seed: int, detectors: list[Identity]) -> Layout:
    return await house.database.read(_layout, house, plan, detectors)


async def carry_out(job: Job[MediaPlan]) -> None:
    house, todo = job.house, [step.number for step, _ in await job.todo()]
    files = await house.database.read(assets.get, [asset_id(file) for file in job.plan.files])
    labels = (await house.database.read(_labels_for, house, job.plan, [file.source_path for file in files])).labels
    for steps in batched(todo, FILES_AT_ONCE):
        batch = [(step, files[step - 1], labels[step - 1]) for step in steps]
        paths = [house.files.path(file.sha256) for _, file, _ in batch]
        deadline_s = INSPECT_S + sum(file.bytes for _, file, _ in batch) / SLOWEST_BYTES_PER_S
        found = await house.executor.run("labd.worker.media:inspect", paths, job.plan.resize, deadline_s=deadline_s)
        await job.commit([_made(*each, own) for each, own in zip(batch, found, strict=True)])


def _layout(db: Connection, house: House, plan: MediaPlan, detectors: list[Identity]) -> Layout:
    scene = truth.scene_of(db, plan.scene, {}, detectors, set())
    try:
        files = assets.get(db, [asset_id(file) for file in plan.files])
        names = [file.name for file in files]
        paths = [file.source_path for file in files]
        if (commonest := Counter(names).most_common(1)[0])[1] > 1:
            raise InvalidError(f'files: two are named "{commonest[0]}", and the tables could not tell them apart')
        assignment = _labels_for(db, house, plan, paths)
        sheet = _sheet(db, house, plan.factors) if plan.factors else None
    except NotFoundError as error:
        raise InvalidError(str(error)) from None
    with about("factors"):
        rows, notes = assign_factors(sheet, paths) if sheet else ([{} for _ in names], [])
    if plan.truth:
        boxes = (box for labelled in assignment.labels if labelled for box in labelled.boxes)
        truth.check_label_classes(boxes, detectors, plan.ignore)
        notes += assignment.notes
    conditions = [Condition({"file": name, **row}) for name, row in zip(names, rows, strict=True)]
    return Layout(Design.once(conditions), ignore=plan.ignore if plan.truth else None, scene=scene, notes=notes)


def _labels_for(db: Connection, house: House, plan: MediaPlan, names: list[str]) -> Assignment:
    if plan.scene:
        view = next(iter(scenes.get(db, plan.scene).content.cameras.values()))
        return Assignment([Labelled(view.true_boxes(), view.size)] * len(names), [])
    if not plan.truth:
        return Assignment([None] * len(names), [])
    label_set = labels_in(db, house, [asset_id(file) for file in plan.truth])
    with about("truth"):
        return assign_media_labels(label_set, names)


def _sheet(db: Connection, house: House, file: str) -> dict[str, dict[str, float | str]]:
    [asset] = assets.get(db, [asset_id(file)])
    if asset.bytes > factors.MAX_BYTES:
        raise TooLargeError(f"factors: a CSV may have at most {factors.MAX_BYTES // 2**20} MiB")
    try:
        return factors.read_factors(house.files.read(asset.sha256))
    except InvalidError as error:
        raise InvalidError(f"factors: {asset.name}: {error}") from None


def _made(step: int, file: Asset, labelled: Labelled | None, found: Any) -> Made:
    try:
        if isinstance(found, str):
            raise InvalidError(found)
        return Made(step, _frames(file.sha256, found), {"": _true_boxes(labelled, found)} if labelled else None)
    except InvalidError as error:
        return Made(step, problem=f"{file.name}: {error}")


def _true_boxes(labelled: Labelled, found: dict[str, Any]) -> list[TrueBox]:
    from labd.analysis.stable import name_objects

    source = found["source_width"], found["source_height"]
    return name_objects(Labelled(labelled.in_pixels(*source), source).in_pixels(found["width"], found["height"]))


def _frames(sha256: str, found: dict[str, Any]) -> Iterable[FrameRecord]:
    """One at a time, since an hour of video has a hundred thousand."""
    record = partial(
        FrameRecord,
        None,
        None,
        sha256,
        found["width"],
        found["height"],
        resized=found["width"] != found["source_width"],
    )
    if "position" not in found:
        return [record(found["luma"], found["clipped"])]
    columns = zip(*(found[name] for name in ("luma", "clipped", "position", "time_s")), strict=True)
    return (
        record(float(luma), float(clipped), int(position), float(time_s)) for luma, clipped, position, time_s in columns
    )
