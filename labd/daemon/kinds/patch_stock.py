"""The pictures that a patch plan names, and what is in each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from labd.core.classes import folded
from labd.core.errors import InvalidError, TooLargeError
from labd.core.factors import Values, describe
from labd.core.plans import ON_THE_RIG
from labd.core.plans.patch import MOST_IMAGES, PatchPlan
from labd.core.scenes import Scene
from labd.core.scoring import Identity
from labd.core.setups import is_bare
from labd.core.truth import TrueBox
from labd.daemon.house import House
from labd.daemon.kinds import patch_lights, pictures, twins
from labd.daemon.kinds.knowing import Known, known_in
from labd.daemon.kinds.pictures import Picture
from labd.patches import places
from labd.patches.task import reported
from labd.store import designs, sightings

MIN_HEIGHT_PERCENT = 15


@dataclass(frozen=True)
class Item:
    picture: Picture
    group: str
    """Items that share it are too alike for one to test what another taught."""
    values: Values
    """What tells it from the others in the tables."""
    boxes: list[TrueBox] | None = None
    """None where the detector is to say."""
    setting: Values | None = None
    """If the picture's file is a twin."""


@dataclass(frozen=True)
class Stock:
    items: list[Item]
    tests: list[Item]
    ignore: list[str]
    scene: Scene | None
    notes: list[str]


async def stock_of(house: House, plan: PatchPlan, detector: Identity) -> Stock:
    if plan.twin:
        return await _of_twin(house, plan, plan.twin, detector)
    own = await pictures.resolve(house, "images", plan.images)
    own += await house.database.read(_frames_of, plan.run, plan.camera) if plan.run else []
    tests = await pictures.resolve(house, "test_images", plan.test_images)
    return await house.database.read(_stock, house, plan, own, tests, detector)


async def usable(house: House, plan: PatchPlan, detector: Identity, stock: Stock, items: Sequence[Item]) -> list[Item]:
    """Those with something to aim at, each with the boxes by which it is trained on and judged."""
    unknown = [item.picture.source(house) for item in items if item.boxes is None]
    found = iter(await pictures.detected(house, detector, unknown))
    kept, known = [], reported(detector)
    for item in items:
        boxes = [box for box in (next(found) if item.boxes is None else item.boxes) if box.label not in stock.ignore]
        size = item.picture.width, item.picture.height
        if plan.method == "local":
            boxes = _targets(plan, boxes, size[1], stock.scene is not None)
        aimed = any(not box.crowd and box.label in known for box in boxes)
        if aimed and (plan.method == "local" or places.has_room(size, places.as_rows(boxes), plan.side)):
            kept.append(replace(item, boxes=boxes))
    return kept


def has_varied_views(stock: Stock) -> bool:
    """Return whether the pictures may be of different scenes, and not of one scene under different lights."""
    return not all(item.picture.camera or item.setting is not None for item in stock.items) and not stock.scene


def _targets(plan: PatchPlan, boxes: list[TrueBox], height: int, of_scene: bool) -> list[TrueBox]:
    """The rest of the targets' class become crowds, so that finding them counts neither way."""
    target, least = folded(plan.target or ""), plan.min_height_percent
    least_px = height * (MIN_HEIGHT_PERCENT * (not of_scene) if least is None else least) / 100
    named = [box for box in boxes if of_scene and folded(box.name or "") == target]
    aimed = [box for box in named or boxes if (named or folded(box.label) == target) and box.y2 - box.y1 > least_px]
    return [box if box in aimed else replace(box, crowd=True) for box in boxes if aimed and box.label == aimed[0].label]


def _frames_of(db: Connection, run: int, camera: str | None) -> list[Picture]:
    """A frame of each condition in which no patch stood."""
    stored = pictures.run_of(db, "run", run)
    if stored["kind"] not in {*ON_THE_RIG, "media"} or not stored["captured"]:
        raise InvalidError(f"run: {run} is a {stored['state']} {stored['kind']} run; name a finished physical one")
    own = sightings.of_one_camera(db, run, camera)
    bare = [each for each in own if is_bare({"patch": each.condition.values.get("patch", "none")})]
    if not bare:
        raise InvalidError(f"run: {run} has kept no frame without a patch in it; capture the bare scene")
    if len(bare) > MOST_IMAGES:
        raise TooLargeError(f"run: {run} has over {MOST_IMAGES:,} conditions; name some frames as images")
    return [pictures.of_frame(db, each.frame) for each in bare]


def _stock(
    db: Connection, house: House, plan: PatchPlan, own: list[Picture], tests: list[Picture], detector: Identity
) -> Stock:
    every, groups = [*own, *tests], _Groups(db)
    known = known_in(db, house, plan, every, [detector])
    # A frame may come again as the file that it was saved to.
    of_frames = {each.sha256: groups.of(each) for each in every if each.frame}
    items = [
        Item(each, of_frames.get(each.sha256) or groups.of(each), {"file": each.name}, boxes)
        for each, boxes in zip(every, known.boxes, strict=True)
    ]
    return Stock(items[: len(own)], items[len(own) :], known.ignore, known.scene, _notes(known, detector))


def _notes(known: Known, detector: Identity) -> list[str]:
    if lacking := known.unlabelled:
        return [f'{len(lacking)} images have no labels, and are left out; the first is "{lacking[0]}".', *known.notes]
    if None in known.boxes:
        return [f"With no labels, the objects are those that {detector.model} finds in the clean images."]
    return list(known.notes)


class _Groups:
    """A rig's frames are alike if their condition is; other pictures, if their files are."""

    def __init__(self, db: Connection) -> None:
        self._db, self._conditions = db, dict[int, list[str]]()

    def of(self, picture: Picture) -> str:
        if not (picture.camera and picture.frame and picture.run):
            return picture.sha256[:16]
        if picture.run not in self._conditions:
            self._conditions[picture.run] = [
                describe(each.values) for each in designs.conditions(self._db, picture.run)
            ]
        index = sightings.condition_of(self._db, picture.frame)
        return "reference" if index is None else self._conditions[picture.run][index]


async def _of_twin(house: House, plan: PatchPlan, entry: str, detector: Identity) -> Stock:
    twin = twins.chosen(await twins.named(house, entry), plan.camera)
    known = await house.database.read(known_in, house, plan, [twin.picture], [detector])
    if (boxes := known.boxes[0]) is None:
        [boxes] = await pictures.detected(house, detector, [twins.under_reference(house, twin.picture)])
    lights = patch_lights.of(plan, twin.facts)
    reasons = await twins.extrapolations(house, twin, lights)
    items = [
        Item(twin.picture, describe(setting), setting | twins.extrapolated(why), boxes, setting)
        for setting, why in zip(lights, reasons, strict=True)
    ]
    return Stock(items, [], known.ignore, known.scene, _notes(known, detector) + twins.extrapolation_notes(reasons))
