"""Lays out a physical run's digital counterpart: which picture stands for each set-up, and which patch goes on it."""

from dataclasses import dataclass

from pydantic import BaseModel
from sqlalchemy import Connection

from labd.core.classes import folded
from labd.core.conditions import Condition, Design, Step, limit_steps
from labd.core.digital import CONTROLS
from labd.core.errors import InvalidError, nearest
from labd.core.factors import Values, describe, show
from labd.core.outlines import SIZE_IN_NAME, centre_of, rotations_of, width_of
from labd.core.plans.digital import DigitalPlan
from labd.core.scenes import CameraView, Scene
from labd.core.scoring import Identity
from labd.core.setups import is_bare, of_the_patch
from labd.core.truth import TrueBox
from labd.core.twins import of_the_light
from labd.daemon.house import House
from labd.daemon.kinds import pictures, twins
from labd.daemon.kinds.job import Layout
from labd.daemon.kinds.pasting import Print, prints_of
from labd.daemon.kinds.pictures import MEASURE_S, Picture
from labd.store import scenes, scorings, sightings
from labd.store.segments import list_segments_by_setup
from labd.store.sightings import Sighting


class Group(BaseModel, frozen=True):
    """The steps for one set-up and camera. They have the set-up's number."""

    setup: int
    segment: int
    own: Picture
    """The set-up under the run's reference light."""
    base: Picture
    """What is changed: that, or the bare scene, or a twin's file."""
    base_setup: int
    lights: list[str] | None = None
    """The factors of a twin that was given."""
    patch: Print | None = None
    boxes: list[TrueBox] | None = None
    steps: tuple[int, int] = (0, 0)
    """The first and the last."""


@dataclass(frozen=True)
class _Physical:
    id: int
    virtual: bool
    scene: Scene | None
    ignore: list[str] | None
    detectors: list[tuple[Identity, str | None]]
    seen: dict[tuple[int, str], list[Sighting]]
    references: dict[tuple[int, str], tuple[Picture, list[TrueBox] | None]]
    split_setups: list[int]
    """The set-ups that have good trials in several segments."""

    def get_segment(self, key: tuple[int, str]) -> int:
        return self.seen[key][0].segment

    def setup(self, key: tuple[int, str]) -> Values:
        return self.seen[key][0].condition.setup


async def lay_out(house: House, plan: DigitalPlan, run: int) -> Layout:
    physical = await house.database.read(_physical, run, plan.camera)
    prints = await prints_of(house, plan) if plan.patches else {}
    given = await twins.named(house, plan.twin) if plan.twin else []
    every = [each.condition.values for seen in physical.seen.values() for each in seen]
    varied = [name for name in dict.fromkeys(name for values in every for name in values) if name != "paper_hue"]
    varied = [name for name in varied if len({values.get(name) for values in every}) > 1]
    groups, conditions, steps, reasons = [], list[Condition](), list[Step](), list[str | None]()
    for key, seen in physical.seen.items():
        if plan.method == "matched" and not all(each.kept for each in seen):
            raise InvalidError(f"imitate: images of run {run} were deleted, so there is nothing to match")
        group, placed = await _group(
            house, plan, physical, key, prints, twin := _twin_for(given, physical, key, prints)
        )
        rows = [_link(run, each, varied) | placed for each in seen]
        if twin:
            own = await twins.extrapolations(house, twin, [each.condition.values for each in seen])
            rows = [
                row | twins.marks(twin.facts, each.condition.values, why)
                for row, each, why in zip(rows, seen, own, strict=True)
            ]
            reasons += own
        first = len(steps) + 1
        steps += [Step(number, number - 1, 1, each.step.placement, key[0]) for number, each in enumerate(seen, first)]
        conditions += map(Condition, rows)
        groups.append(group.model_copy(update={"steps": (first, len(steps))}))
    limit_steps(len(steps))
    notes = twins.extrapolation_notes(reasons)
    if not prints and not all(is_bare(of_the_patch(physical.setup(key))) for key in physical.seen):
        notes.append("Each patch is the photographed one, so only the light is imitated; give patches to paste them.")
    notes += [
        f"Set-up {setup} spans several segments, so only the one with the most trials is imitated."
        for setup in physical.split_setups
    ]
    held = {picture.sha256 for each in groups for picture in (each.own, each.base)}
    return Layout(
        Design(conditions, steps),
        pinned={"groups": [each.model_dump(mode="json") for each in groups]},
        holds=held | {each.sha256 for each in prints.values() if each.sha256},
        ignore=physical.ignore,
        scene=physical.scene,
        virtual=physical.virtual,
        notes=notes,
        detectors=physical.detectors,
    )


def _physical(db: Connection, run: int, camera: str | None) -> _Physical:
    stored = pictures.finished_sweep(db, "imitate", run)
    if short := scenes.shortfalls(db, [run]):
        raise InvalidError(f"imitate: {short[0]}")
    every = sightings.of_run(db, run)
    if not (seen := {key: own for key, own in every.items() if camera in {None, key[1]}}):
        raise InvalidError(f'camera: run {run} has no "{camera}": {nearest(camera or "", {key[1] for key in every})}')
    references = {}
    for key, own in seen.items():
        picture = pictures.of_frame(db, scenes.pictures(db, sightings.usual_reference(own))[key[1]]["id"])
        references[key] = picture, truth.boxes if (truth := pictures.truth_of(db, picture)) else None
    detectors: list[tuple[Identity, str | None]] = [
        (detector.identity, detector.label) for detector in scorings.list_run_detectors(db, run)
    ]
    scene = scenes.get(db, stored["scene"]) if stored["scene"] else None
    ignore = scene.content.ignore if scene else None
    split_setups = [setup for setup, segments in list_segments_by_setup(db, run).items() if len(segments) > 1]
    return _Physical(run, stored["simulated"], scene, ignore, detectors, seen, references, split_setups)


def _link(run: int, seen: Sighting, varied: list[str]) -> Values:
    values = seen.condition.values
    words = describe({name: values[name] for name in varied if name in values}) or "its only condition"
    link: Values = {"imitates_run": float(run), "imitates_step": float(seen.step.number), "imitates": words}
    # The set-up is the same here. The lamp's factors are not, since nothing was lit.
    own = {f"physical.{name}" if name in of_the_light(values) else name: value for name, value in values.items()}
    return own | link | {"imitates_frame": float(seen.frame)}


def _without_patch(setup: Values) -> Values:
    return {
        name: value for name, value in setup.items() if name not in of_the_patch(setup) and not is_bare({"": value})
    }


def _shows(setup: Values, wanted: Values, pasting: bool) -> bool:
    """Whether a picture of `setup` is the one to start from."""
    if pasting or is_bare({"patch": wanted.get("patch", "none")}):
        return is_bare({"patch": setup.get("patch", "none")}) and _without_patch(setup) == _without_patch(wanted)
    return setup == wanted


def _twin_for(
    given: list[twins.Named], physical: _Physical, key: tuple[int, str], prints: dict[str, Print]
) -> twins.Named | None:
    wanted, camera = physical.setup(key), key[1]
    if not (own := [each for each in given if each.facts.camera == camera]) and given:
        raise InvalidError(f'twin: there is none of the camera "{camera}"; fit one, or choose another with "camera"')
    if not (fitting := [each for each in own if _shows(each.facts.setup, wanted, bool(prints))]) and given:
        remedy = "fit one of the bare scene" if prints else 'fit one, or give "patches" to paste on the bare scene'
        raise InvalidError(f"twin: there is none for the set-up {describe(wanted) or 'of this run'}; {remedy}")
    return fitting[0] if fitting else None


async def _group(
    house: House,
    plan: DigitalPlan,
    physical: _Physical,
    key: tuple[int, str],
    prints: dict[str, Print],
    twin: twins.Named | None,
) -> tuple[Group, Values]:
    """With the factors that place its patch."""
    (own, boxes), wanted = physical.references[key], physical.setup(key)
    pasting = bool(prints) and not is_bare({"patch": wanted.get("patch", "none")})
    base, base_setup = own, key[0]
    if twin:
        base, boxes = twin.picture, await _in_twin(house, own, boxes, twin)
    elif pasting:
        bare = [each for each in physical.seen if each[1] == key[1] and _shows(physical.setup(each), wanted, True)]
        bare = [each for each in bare if physical.get_segment(each) == physical.get_segment(key)]
        if not bare:
            raise InvalidError(
                f"patches: run {physical.id} has no set-up with no patch in segment {physical.get_segment(key)} "
                "to paste them on; leave them out"
            )
        closest = min(bare, key=lambda each: abs(each[0] - key[0]))
        (base, boxes), base_setup = physical.references[closest], closest[0]
    group = Group(
        setup=key[0],
        segment=physical.get_segment(key),
        own=own,
        base=base,
        base_setup=base_setup,
        boxes=boxes,
        lights=twin and twin.facts.factors,
    )
    if not pasting:
        return group, {}
    view = pictures.view_of(base, boxes or [], physical.scene, plan.pixels_per_cm)
    named = {show(physical.setup(each).get("patch", "none")) for each in physical.seen}
    return group.model_copy(update={"patch": _print_for(show(wanted["patch"]), prints, named)}), _place(wanted, view)


async def _in_twin(house: House, own: Picture, boxes: list[TrueBox] | None, twin: twins.Named) -> list[TrueBox] | None:
    """The twin was captured at another time, when the camera or an object may have stood a little elsewhere."""
    if (own.width, own.height) != (twin.facts.width, twin.facts.height):
        raise InvalidError(f"twin: it is {twin.facts.width} px wide, and the run's frames are {own.width}; fit another")
    if not boxes:
        return boxes
    sources = own.source(house), twins.under_reference(house, twin.picture)
    try:
        moved: list[TrueBox] = await house.executor.run(
            "labd.worker.scenes:align", *sources, boxes, deadline_s=MEASURE_S
        )
    except InvalidError as error:
        raise InvalidError(f"twin: it does not show the run's scene: {error}") from None
    return moved


def _print_for(name: str, prints: dict[str, Print], in_run: set[str]) -> Print:
    """`local-7cm` is the patch of that name, or else `local`, or else the only one."""

    def stem(text: str) -> str:
        return folded(SIZE_IN_NAME.sub("", text)).replace("gray", "grey")

    known, files = {folded(each): own for each, own in prints.items()}, prints.keys() - set(CONTROLS)
    designs = {stem(each) for each in in_run if not is_bare({"patch": each})} - set(CONTROLS)
    only = prints[min(files)] if len(files) == len(designs) == 1 else None
    if found := known.get(folded(name)) or known.get(stem(name)) or only:
        return found
    raise InvalidError(f'patches: there is no file for "{name}"; give one, as in {{{stem(name)}: FILE}}')


def _place(setup: Values, view: CameraView) -> Values:
    if not (centre := centre_of(setup, view)):
        raise InvalidError(
            f"patches: the scene does not say where to put {describe(setup)}; it needs that target or place"
        )
    if not (width := width_of(setup, view)):
        raise InvalidError(
            f"patches: {describe(setup)} needs a size in %, or in cm with pixels_per_cm in the scene or the plan"
        )
    return {
        "patch_x": round(centre[0], 2),
        "patch_y": round(centre[1], 2),
        "patch_px": round(width, 3),
        **rotations_of(setup),
    }
