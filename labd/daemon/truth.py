"""Attaches a scene to a run, and fits it to each of the run's references."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection

from labd.core.classes import folded
from labd.core.errors import ConflictError, InvalidError, LabdError, NotFoundError, nearest
from labd.core.factors import Value, show
from labd.core.plans import COMPUTED
from labd.core.scenes import CameraView, Scene
from labd.core.scoring import Identity, Source
from labd.core.setups import is_bare
from labd.core.truth import TrueBox
from labd.daemon.executor import WorkerLostError
from labd.daemon.house import House
from labd.labels.labelled import Labelled
from labd.store import assets, designs, events, runs, scenes, scorings, trials
from labd.store.files import OutOfReachError

ALIGN_S = 120


def scene_of(
    db: Connection, title: str | None, sizes: dict[str, tuple[int, int]], detectors: list[Identity], targets: set[Value]
) -> Scene | None:
    """The scene that a plan names, if it suits the plan."""
    if not title:
        return None
    try:
        scene = scenes.get(db, title)
    except NotFoundError as error:
        raise InvalidError(f"scene: {error}") from None
    check_fit(scene, sizes, detectors)
    check_targets(scene, targets)
    return scene


def check_fit(scene: Scene, sizes: dict[str, tuple[int, int]], detectors: list[Identity]) -> None:
    """Refuses a scene that could only give zeros. `sizes` are the run's cameras'; a user's own files have none."""
    cameras = scene.content.cameras
    if not sizes and len(cameras) > 1:
        raise InvalidError(f"scene: {scene.title} has several cameras, and a file has none; use a scene with one")
    if sizes and cameras.keys().isdisjoint(sizes):
        raise InvalidError(
            f"scene: {scene.title} has boxes for {', '.join(cameras)}, and this run uses {', '.join(sizes)}"
        )
    for camera in cameras.keys() & sizes.keys():
        boxes_at(cameras[camera], *sizes[camera])
    known = {label for identity in detectors for label in identity.labels}
    for each in (each for view in cameras.values() for each in view.objects):
        if known and each.label not in known and each.label not in scene.content.ignore:
            raise InvalidError(
                f'scene: no detector here knows "{each.label}", the class of {each.name}: '
                + nearest(each.label, sorted(known))
            )


def check_label_classes(boxes: Iterable[TrueBox], detectors: list[Identity], ignore: list[str]) -> None:
    """Refuse labels with a class that no detector has, since its objects would be missing from every table."""
    known = {label for identity in detectors for label in identity.labels}
    unknown = sorted({box.label for box in boxes if not box.crowd} - known - set(ignore))
    if known and unknown:
        suggested_ignore = json.dumps([*ignore, *unknown][:2000], ensure_ascii=False)
        raise InvalidError(
            f'truth: no detector here knows the class "{unknown[0]}": {nearest(unknown[0], sorted(known))} '
            f"(to leave out the unknown classes, set ignore: {suggested_ignore})"
        )


def check_targets(scene: Scene, targets: set[Value]) -> None:
    objects = [each for view in scene.content.cameras.values() for each in view.objects]
    known = {folded(word): word for each in objects for word in (each.label, each.name or each.label)}
    for target in targets:
        if not is_bare({"target": target}) and folded(target) not in known:
            raise InvalidError(
                f'target: {scene.title} has no "{show(target)}": {nearest(show(target), known.values())}'
            )


def view_of(scene: Scene, camera: str | None) -> CameraView | None:
    """A file has no camera, and takes the scene's only one."""
    return scene.content.cameras.get(camera) if camera else next(iter(scene.content.cameras.values()))


def boxes_at(view: CameraView, width: int, height: int) -> list[TrueBox]:
    return Labelled(view.true_boxes(), view.size).in_pixels(width, height)


def truth_fields(scene: Scene, as_drawn: bool = False) -> dict[str, Any]:
    return {"scene": scene.title, "truth": {"ignore": scene.content.ignore, "as_drawn": as_drawn}}


def attach(db: Connection, run: int, by: str, title: str, as_drawn: bool) -> None:
    stored, scene = runs.row(db, run, lock=True), scenes.get(db, title)
    if stored["kind"] in {"twin", "patch", "photosim"}:
        raise ConflictError(f"a {stored['kind']} run has its own truth, and takes no other scene")
    if stored["kind"] in COMPUTED and not stored["captured"]:
        raise ConflictError(f"run {run} is still making its frames; attach the scene when it has")
    shapes = trials.shapes(db, run)
    check_fit(
        scene, {camera: (width, height) for camera, _, width, height in shapes if camera}, scorings.identities(db, run)
    )
    check_targets(scene, {each.values.get("target", "none") for each in designs.conditions(db, run)})
    scenes.clear_truth(db, run)
    runs.update(db, run, **truth_fields(scene, as_drawn))
    views: dict[int, dict[str, list[TrueBox]]] = defaultdict(dict)
    for camera, step, width, height in shapes if stored["kind"] in COMPUTED else ():
        if view := view_of(scene, camera):
            views[step][camera or ""] = boxes_at(view, width, height)
    for step, own in views.items():
        scenes.set_truth(db, run, step, own)
    runs.try_move(db, run, "rescore")
    events.add(
        db, stored["rig"], run, "scene", f"{by} attached {scene.title}, in place of {stored['scene'] or 'no scene'}"
    )


async def align(house: House, run: int, reference: int) -> None:
    """A scene that does not fit is recorded as such. A trouble that may pass is raised."""
    stored, scene, pictures = await house.database.read(_to_align, run, reference)
    fitted, problem, moved_px = {}, None, 0.0
    try:
        for camera in scene.content.cameras.keys() & pictures.keys():
            view, frame = scene.content.cameras[camera], pictures[camera]
            fitted[camera] = drawn = boxes_at(view, frame["width"], frame["height"])
            if view.picture and not stored["truth"]["as_drawn"]:
                [picture] = await house.database.read(assets.get, [view.picture])
                pair = Source(house.files.path(picture.sha256)), house.files.source(frame)
                fitted[camera] = await house.executor.run("labd.worker.scenes:align", *pair, drawn, deadline_s=ALIGN_S)
            moved_px = max(
                [moved_px, *(abs(a.x1 - b.x1) + abs(a.y1 - b.y1) for a, b in zip(drawn, fitted[camera], strict=True))]
            )
    except WorkerLostError, OutOfReachError:
        raise
    except LabdError as error:
        fitted, problem = {}, f"{error}; to use its boxes where they are, attach it as drawn"

    def store(db: Connection) -> None:
        now = runs.row(db, run, lock=True)
        if (now["scene"], now["truth"]) == (stored["scene"], stored["truth"]):  # Not attached again meanwhile.
            scenes.set_truth(db, run, reference, fitted, problem)
            if problem or moved_px:
                what = problem or f"its boxes were moved by up to {moved_px:.0f} px"
                events.add(db, house.name, run, "scene", f"{scene.title} at reference {reference}: {what}")

    await house.database.write(store)


def _to_align(db: Connection, run: int, reference: int) -> tuple[Any, Scene, dict[str, Any]]:
    stored = runs.row(db, run)
    return stored, scenes.get(db, stored["scene"]), scenes.pictures(db, reference)
