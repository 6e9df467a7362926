"""The picture that a plan starts from: an upload, as `asset:ID`, or a stored frame, as `frame:ID`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import Connection, RowMapping

from labd.analysis.matching import THRESHOLD
from labd.core.assets import Asset, asset_id
from labd.core.errors import InvalidError, NotFoundError
from labd.core.plans import ON_THE_RIG
from labd.core.runs import FINISHED
from labd.core.scenes import CameraView, Scene, SceneObject
from labd.core.scoring import BOX_FIELDS, Identity, Recipe, ScoreTask, Source
from labd.core.trials import FrameRecord
from labd.core.truth import TrueBox
from labd.daemon import truth
from labd.daemon.house import House
from labd.labels.labelled import Labelled
from labd.store import assets, runs, scenes, trials

MEASURE_S = 600
AT_ONCE = 64


class Picture(BaseModel, frozen=True):
    """Plain JSON, to be pinned. Hold its `sha256`."""

    name: str
    sha256: str
    width: int
    height: int
    resized: bool = False
    position: int | None = None
    camera: str | None = None
    frame: int | None = None
    run: int | None = None
    virtual: bool = False
    source_path: str | None = Field(None, exclude=True)
    """For an upload, the path by which its labels are found."""

    def source(self, house: House, recipe: Recipe | None = None) -> Source:
        return Source(house.files.path(self.sha256), self.position, self.width if self.resized else None, recipe)

    def rendered(self, recipe: Recipe, luma: float, clipped: float) -> FrameRecord:
        size, stored = (self.width, self.height), recipe.as_json()
        return FrameRecord(
            self.camera, None, self.sha256, *size, luma, clipped, self.position, resized=self.resized, recipe=stored
        )


@dataclass(frozen=True)
class Truth:
    boxes: list[TrueBox]
    ignore: list[str]
    scene: str | None


def asset_of(db: Connection, field: str, entry: str) -> Asset:
    """`run:ID` is a patch run's patch."""
    if entry.startswith("run:"):
        return assets_of_run(db, field, entry, "patch")[0]
    try:
        return assets.get(db, [asset_id(entry)])[0]
    except (InvalidError, NotFoundError) as error:
        raise InvalidError(f"{field}: {error}") from None


def run_of(db: Connection, field: str, run: int) -> RowMapping:
    try:
        return runs.row(db, run)
    except NotFoundError as error:
        raise InvalidError(f"{field}: {error}") from None


def finished_sweep(db: Connection, field: str, run: int) -> RowMapping:
    stored = run_of(db, field, run)
    if stored["kind"] != "physical" or stored["state"] not in FINISHED or not stored["steps_ok"]:
        what = f"a {stored['kind']} run that is {stored['state']}, with {stored['steps_ok']} good steps"
        raise InvalidError(f"{field}: run {run} is {what}; it must be a physical run that has finished")
    return stored


def assets_of_run(db: Connection, field: str, entry: str, kind: str) -> list[Asset]:
    """What the run that `run:ID` names has made."""
    if not (match := re.fullmatch(r"run: ?([0-9]{1,18})", entry)):
        raise InvalidError(f'{field}: cannot read "{entry}"; write run:ID')
    run = run_of(db, field, int(match[1]))
    if run["kind"] != kind:
        raise InvalidError(f"{field}: run {run['id']} is a {run['kind']} run, not a {kind} run")
    if not run["captured"] or not (made := assets.made_by(db, [run["id"]])):
        raise InvalidError(f"{field}: run {run['id']} is {run['state']}, and has no {kind}")
    return made


async def resolve(house: House, field: str, entries: Sequence[str], width: int | None = None) -> list[Picture]:
    """Each resized to `width`, if that is given. `field` is for error messages."""
    found = await house.database.read(lambda db: [_named(db, field, entry) for entry in entries])
    pictures = []
    for batch in batched(found, AT_ONCE):
        sources = [replace(each.source(house), width=width) if width else each.source(house) for each in batch]
        measured = await house.executor.run("labd.worker.media:measure", sources, deadline_s=MEASURE_S)
        for picture, own in zip(batch, measured, strict=True):
            if isinstance(own, str):
                raise InvalidError(f"{field}: {picture.name}: {own}")
            size = {"width": own["width"], "height": own["height"], "resized": picture.resized or bool(width)}
            pictures.append(picture.model_copy(update=size))
    return pictures


async def detected(house: House, detector: Identity, sources: Sequence[Source]) -> list[list[TrueBox]]:
    """What the detector finds in each, at the usual threshold."""
    found = []
    for batch in batched(sources, 16):
        task = ScoreTask(detector, house.folders, list(batch))
        for scoring in (await house.executor.run("labd.worker.scoring:score", task, deadline_s=MEASURE_S)).scorings:
            if scoring.error:
                raise InvalidError(f"{detector.model}: {scoring.error}")
            rows = np.frombuffer(scoring.boxes, "<f4").reshape(-1, len(BOX_FIELDS)).tolist()
            sure = [TrueBox(detector.labels[int(label)], *box) for *box, score, label in rows if score >= THRESHOLD]
            found.append([box for box in sure if box.x1 < box.x2 and box.y1 < box.y2])
    return found


def of_frame(db: Connection, frame: int) -> Picture:
    stored = trials.frame(db, frame)
    if not stored["kept"]:
        raise InvalidError(f"the image of frame {frame} was deleted; choose another")
    if stored["recipe"]:
        raise InvalidError(f"frame {frame} is itself rendered; start from its picture, or save it and upload that")
    run = runs.row(db, stored["run_id"])
    own = {name: stored[name] for name in ("sha256", "width", "height", "resized", "position", "camera")}
    return Picture(name=f"frame {frame}", frame=frame, run=run["id"], virtual=run["simulated"], **own)


def truth_of(db: Connection, picture: Picture) -> Truth | None:
    """What a stored frame's own run holds to be in it, in the picture's pixels."""
    if not picture.frame or not picture.run:
        return None
    try:
        run, frame = runs.row(db, picture.run), trials.frame(db, picture.frame)
    except NotFoundError:  # A twin outlives the run that it was fitted from.
        return None
    if not run["truth"]:
        return None
    trial = trials.row(db, frame["trial_id"])
    scope = (trial["reference"] or trial["id"]) if run["kind"] in ON_THE_RIG else trial["step"]
    if (boxes := scenes.truth_of(db, [picture.run], scope).get((picture.run, scope, picture.camera or ""))) is None:
        return None
    scaled = Labelled(boxes, (frame["width"], frame["height"])).in_pixels(picture.width, picture.height)
    return Truth(scaled, run["truth"]["ignore"], run["scene"])


def view_of(picture: Picture, boxes: list[TrueBox], scene: Scene | None, pixels_per_cm: float | None) -> CameraView:
    """With the scene's scale and places, in the picture's pixels."""
    drawn = (scene and truth.view_of(scene, picture.camera)) or CameraView()
    zoom = picture.width / (drawn.size or (picture.width,))[0]
    return CameraView.model_construct(
        size=(picture.width, picture.height),
        pixels_per_cm=pixels_per_cm or (drawn.pixels_per_cm and drawn.pixels_per_cm * zoom),
        places={name: (x * zoom, y * zoom) for name, (x, y) in drawn.places.items()},
        objects=[SceneObject.of(box) for box in boxes if not box.crowd],
    )


def _named(db: Connection, field: str, entry: str) -> Picture:
    """An upload's size is not known yet."""
    if match := re.fullmatch(r"frame: ?([0-9]{1,18})", entry):
        try:
            return of_frame(db, int(match[1]))
        except (InvalidError, NotFoundError) as error:
            raise InvalidError(f"{field}: {error}") from None
    asset = asset_of(db, field, entry)
    return Picture(
        name=asset.name, sha256=asset.sha256, width=0, height=0, virtual=asset.virtual, source_path=asset.source_path
    )
