"""Makes scenes: from a description, from detections, from label files, or from a fit."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from labd.analysis.matching import THRESHOLD
from labd.analysis.tables import whole
from labd.core.errors import ConflictError, InvalidError, TooLargeError, nearest
from labd.core.scenes import CameraView, Scene, SceneContent, SceneObject
from labd.daemon.house import House
from labd.labels.archive import unpack_uploads
from labd.labels.assignment import assign_labels, describe_labels
from labd.labels.labelled import Labelled
from labd.labels.reading import LabelSet, read_labels
from labd.labels.text import about
from labd.store import assets, runs, scenes, scorings, trials
from labd.store.files import lost
from labd.store.query import Query

MAX_LABEL_BYTES = 512 * 2**20
_UTC = ZoneInfo("UTC")
OWN_FILES = "file"
"""The camera of a scene that was made from a user's own files."""


async def save(house: House, name: str, content: SceneContent, by: str) -> Scene:
    async with _fetch_frames(house, content.cameras):
        return await house.database.write(_save, house, name, content, by)


async def revise(house: House, name: str, views: dict[str, CameraView], ignore: list[str] | None, by: str) -> Scene:
    """Keeps what the latest version says of other cameras, of scale and places, and of classes to ignore."""
    async with _fetch_frames(house, views):
        return await house.database.write(_revise, house, name, views, ignore, by)


@asynccontextmanager
async def _fetch_frames(house: House, views: dict[str, CameraView]) -> AsyncIterator[None]:
    """Keep the views' captured frames on this disk, so that no write transaction waits for a bucket or another rig."""
    frames = [await house.database.read(trials.frame, view.frame) for view in views.values() if view.frame]
    async with house.files.at_hand([frame["sha256"] for frame in frames if frame["camera"] and frame["kept"]]):
        yield


def _save(db: Connection, house: House, name: str, content: SceneContent, by: str) -> Scene:
    cameras = {camera: _completed(db, house, camera, view) for camera, view in content.cameras.items()}
    return scenes.save(db, name, content.model_copy(update={"cameras": cameras}), by)


def _completed(db: Connection, house: House, camera: str, view: CameraView) -> CameraView:
    from labd.analysis.stable import name_objects

    size, picture = view.size, view.picture
    if view.frame:
        frame = trials.frame(db, view.frame)
        if frame["camera"] not in {camera, None}:
            raise InvalidError(f'cameras.{camera}.frame: frame {view.frame} is from "{frame["camera"]}"')
        size, picture = (frame["width"], frame["height"]), None
        if frame["camera"] and not frame["kept"]:
            raise InvalidError(f"cameras.{camera}.frame: the image of frame {view.frame} was deleted; choose another")
        if frame["camera"]:
            path = house.files.path(frame["sha256"])
            if not path.is_file():
                raise lost(frame["sha256"])
            picture = assets.add(db, f"scene {camera}", frame["sha256"], path.stat().st_size).id
    elif picture:
        assets.get(db, [picture])
    if not size:
        if camera not in house.rig.devices.cameras:
            known = nearest(camera, house.rig.devices.cameras)
            raise InvalidError(f"cameras.{camera}: give its frame or its size, or else name one of the rig's: {known}")
        size = house.rig.devices.cameras[camera].settings.width, house.rig.devices.cameras[camera].settings.height
    objects = list(map(SceneObject.of, name_objects(Labelled(view.true_boxes(), size).in_pixels(*size))))
    return view.model_copy(update={"frame": None, "size": size, "picture": picture, "objects": objects})


def _revise(
    db: Connection, house: House, name: str, views: dict[str, CameraView], ignore: list[str] | None, by: str
) -> Scene:
    latest = scenes.find(db, name)
    cameras = dict(latest.content.cameras) if latest else {}
    ignore = ignore if ignore is not None else latest.content.ignore if latest else []
    for camera, view in views.items():
        objects = [each for each in view.objects if each.label not in ignore]
        kept = cameras[camera].model_dump(include={"pixels_per_cm", "places"}) if camera in cameras else {}
        cameras[camera] = view.model_copy(update={"objects": objects, **kept})
    return _save(db, house, name, SceneContent(cameras=cameras, ignore=ignore), by)


def from_detections(db: Connection, run: int, detector: str | None) -> dict[str, CameraView]:
    """From the objects that one detector finds in most of a run's frames."""
    from labd.analysis.stable import stable_objects

    runs.row(db, run)
    if not (detector := detector or next(iter(scorings.names(db, run)), None)):
        raise ConflictError(f"run {run} has no detector; rescore it with one")
    frames = whole(db, Query("frames", _UTC, {"run": [str(run)]}, ["frame", "camera", "reference", "setup"])).fillna(
        {"camera": OWN_FILES}
    )
    if frames.empty or frames.setup.nunique() > 1:
        raise ConflictError(
            f"run {run} must have frames, all of one set-up; `labd scene detect` with no run captures some"
        )
    box = ["frame", "label", "confidence", "x1", "y1", "x2", "y2"]
    found = whole(db, Query("detections", _UTC, {"run": [str(run)], "detector": [detector]}, box, threshold=THRESHOLD))
    if frames.reference.notna().any():
        frames = frames[frames.reference == frames.reference.max()]
    views = {}
    for camera in frames.camera.unique():
        own = frames[frames.camera == camera]
        boxes = stable_objects(found[found.frame.isin(own.frame)], len(own))
        drawn_on = (
            own.frame.min() if camera == OWN_FILES else scenes.pictures(db, int(own.reference.max()))[camera]["id"]
        )
        views[camera] = CameraView(frame=int(drawn_on), objects=list(map(SceneObject.of, boxes)))
    if not any(view.objects for view in views.values()):
        raise ConflictError(f"{detector} finds no object in most of run {run}'s frames; draw or import the boxes")
    return views


def labels_in(db: Connection, house: House, asset_ids: list[int]) -> LabelSet:
    uploads = []
    for asset in assets.get(db, list(dict.fromkeys(asset_ids))):
        if asset.bytes > MAX_LABEL_BYTES:
            raise TooLargeError(
                f"{asset.name}: a file of labels may have {MAX_LABEL_BYTES // 2**20} MiB; leave out the images"
            )
        uploads.append((asset.name, house.files.read(asset.sha256)))
    return read_labels(unpack_uploads(uploads))


def from_labels(
    db: Connection, house: House, asset_ids: list[int], image: str | None, frame: int | None, camera: str | None
) -> tuple[dict[str, CameraView], list[str]]:
    """Return one camera's view, and the notes on its labels."""
    label_set = labels_in(db, house, asset_ids)
    labelled = _select_image(label_set, image)
    known, size = house.rig.devices.cameras, labelled.size
    if frame:
        stored = trials.frame(db, frame)
        camera, size = camera or stored["camera"] or OWN_FILES, (stored["width"], stored["height"])
    elif not (camera := camera or (next(iter(known)) if len(known) == 1 else None)):
        raise InvalidError("give the frame that was labelled, or at least its camera")
    elif camera in known:
        size = known[camera].settings.width, known[camera].settings.height
    if not size:
        raise InvalidError("these labels do not say how large their image is; give the frame that was labelled")
    view = CameraView(frame=frame, size=size, objects=list(map(SceneObject.of, labelled.in_pixels(*size))))
    return {camera: view}, describe_labels(label_set, [labelled])


def _select_image(label_set: LabelSet, image: str | None) -> Labelled:
    if image:
        with about("image"):
            [labelled] = assign_labels(label_set, [image]).labels
        assert labelled is not None
        return labelled
    if len(label_set) > 1:
        names = ", ".join(list(label_set)[:50])
        raise InvalidError(f"image: say which of the {len(label_set)} labelled images shows the scene: {names}")
    return next(iter(label_set.values()))


def from_alignment(db: Connection, name: str, run: int) -> dict[str, CameraView]:
    """The boxes where a run's last reference found them."""
    if (runs.row(db, run)["scene"] or "").partition("@")[0] != name:
        raise ConflictError(f'run {run} does not have the scene "{name}"; attach it first')
    if short := scenes.shortfalls(db, [run]):
        raise ConflictError(short[0])
    fitted = scenes.truth_of(db, [run])
    last = max((scope for _, scope, _ in fitted), default=0)
    views = {
        camera: CameraView(frame=frame["id"], objects=list(map(SceneObject.of, fitted[run, last, camera])))
        for camera, frame in scenes.pictures(db, last).items()
        if (run, last, camera) in fitted
    }
    if not views:
        raise ConflictError(f"run {run} has no reference frame to register against")
    return views
