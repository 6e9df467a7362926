"""What is known to be in a plan's pictures: from its labels, its scene, or a stored frame's own run."""

from dataclasses import dataclass

from sqlalchemy import Connection

from labd.core.assets import asset_id
from labd.core.errors import InvalidError, NotFoundError
from labd.core.plans.digital import DigitalPlan
from labd.core.plans.patch import PatchPlan
from labd.core.scenes import Scene
from labd.core.scoring import Identity
from labd.core.truth import TrueBox
from labd.daemon import truth
from labd.daemon.house import House
from labd.daemon.kinds.pictures import Picture, Truth, truth_of
from labd.daemon.scenes import labels_in
from labd.labels.assignment import Assignment, assign_labels, describe_labels
from labd.labels.index import have_same_stem
from labd.labels.labelled import Labelled
from labd.labels.text import about
from labd.store import scenes


@dataclass(frozen=True)
class Known:
    boxes: list[list[TrueBox] | None]
    """For each picture; None where nothing says."""
    ignore: list[str]
    scene: Scene | None = None
    unlabelled: tuple[str, ...] = ()
    """The pictures that the plan's labels leave out. They have no boxes."""
    notes: tuple[str, ...] = ()
    """What was left out of the plan's label files, or repaired."""


def known_in(
    db: Connection, house: House, plan: DigitalPlan | PatchPlan, pictures: list[Picture], detectors: list[Identity]
) -> Known:
    if plan.truth:
        assignment = _labels_of(db, house, plan.truth, pictures)
        pairs = list(zip(pictures, assignment.labels, strict=True))
        unlabelled = tuple(picture.name for picture, labelled in pairs if not labelled)
        return Known(
            [_placed("truth", *pair) for pair in pairs], plan.ignore, None, unlabelled, tuple(assignment.notes)
        )

    fitted = [truth_of(db, each) for each in pictures]
    sizes = {each.camera: (each.width, each.height) for each in pictures if each.camera}
    scene = truth.scene_of(db, plan.scene, sizes, detectors, set())
    if not scene and len(titles := {own and own.scene for own in fitted}) == 1 and (title := titles.pop()):
        scene = scenes.get(db, title)

    def boxes_of(picture: Picture, own: Truth | None) -> list[TrueBox] | None:
        # A frame's own boxes of the same scene were fitted to that very frame.
        if not scene or (own and own.scene == scene.title):
            return own.boxes if own else None
        view = truth.view_of(scene, picture.camera)
        return _placed("scene", picture, Labelled(view.true_boxes(), view.size) if view else None)

    ignore = scene.content.ignore if scene else [name for own in fitted if own for name in own.ignore]
    boxes = list(map(boxes_of, pictures, fitted, strict=True))
    return Known(boxes, list(dict.fromkeys([*ignore, *plan.ignore])), scene)


def _labels_of(db: Connection, house: House, files: list[str], pictures: list[Picture]) -> Assignment:
    try:
        label_set = labels_in(db, house, [asset_id(file) for file in files])
    except NotFoundError as error:
        raise InvalidError(f"truth: {error}") from None
    # A test image may also be among the training images, as a copy in another directory.
    first_paths: dict[tuple[str, str], str] = {}
    names = [
        first_paths.setdefault((picture.sha256, picture.name.rpartition("/")[2]), picture.source_path or picture.name)
        for picture in pictures
    ]
    if len(label_set) == len(names) == 1:
        [(key, labelled)] = label_set.items()
        notes = describe_labels(label_set, [labelled])
        if not have_same_stem(key, names[0]):
            notes.append(f'The only labels, those of "{key}", are applied to "{names[0]}".')
        return Assignment([labelled], notes)
    with about("truth"):
        assignment = assign_labels(label_set, names)
    hashes: dict[str, str] = {}
    for name, picture, assigned in zip(names, pictures, assignment.labels, strict=True):
        if assigned and hashes.setdefault(name, picture.sha256) != picture.sha256:
            raise InvalidError(f'truth: two different images are named "{name}"; rename one and its labels')
    return assignment


def _placed(field: str, picture: Picture, labelled: Labelled | None) -> list[TrueBox]:
    with about(f"{field}: {picture.name}"):
        return labelled.in_pixels(picture.width, picture.height) if labelled else []
