"""A digital run: one picture or twin, changed for each condition."""

import asyncio

from labd.core.conditions import Condition, Design
from labd.core.digital import Canvas, conditions_of, needs_objects
from labd.core.errors import InvalidError
from labd.core.plans.digital import DigitalPlan
from labd.core.scoring import Identity, Source
from labd.core.truth import TrueBox
from labd.daemon import truth
from labd.daemon.house import House
from labd.daemon.kinds import counterparts, imitation, pictures, twins
from labd.daemon.kinds.job import Job, Layout
from labd.daemon.kinds.knowing import known_in
from labd.daemon.kinds.pasting import Print, frames_of, prints_of
from labd.daemon.kinds.pictures import MEASURE_S, Picture
from labd.daemon.kinds.rendering import Wanted, render
from labd.labels.labelled import Labelled

BACKDROP_PX = 960


async def lay_out(house: House, plan: DigitalPlan, seed: int, detectors: list[Identity]) -> Layout:
    if plan.imitate:
        return await counterparts.lay_out(house, plan, plan.imitate)
    twin = twins.chosen(await twins.named(house, plan.twin), plan.camera) if plan.twin else None
    picture = original = twin.picture if twin else (await pictures.resolve(house, "image", [plan.image or ""]))[0]
    if plan.resize:
        [picture] = await pictures.resolve(house, "image", [plan.image or ""], plan.resize)
    if plan.scene and not picture.camera:  # A photo takes the boxes of the camera that the plan names.
        picture, original = (each.model_copy(update={"camera": plan.camera}) for each in (picture, original))
    if plan.camera and plan.camera != picture.camera:
        raise InvalidError(f'camera: {picture.name} is not from "{plan.camera}"; leave this out')
    prints = await prints_of(house, plan)
    known = await house.database.read(known_in, house, plan, [original], detectors)
    [boxes] = known.boxes
    notes = list(known.notes)
    if plan.truth:
        truth.check_label_classes(boxes or [], detectors, known.ignore)
    if boxes:
        boxes = Labelled(_named(boxes), (original.width, original.height)).in_pixels(picture.width, picture.height)
    if boxes is None and needs_objects(plan) and detectors:
        boxes = await _detected(house, _unchanged(house, picture, twin is not None), detectors[0], known.ignore)
        notes.append(f"With no scene, the objects are those that {detectors[0].model} finds in the unchanged picture.")

    size, facts = (picture.width, picture.height), twin.facts if twin else None
    scale = plan.pixels_per_cm and plan.pixels_per_cm * picture.width / original.width
    view = pictures.view_of(picture, boxes or [], known.scene, scale)
    aspects = {name: each.aspect for name, each in prints.items()}
    canvas = Canvas(view, size, aspects, plan.field_of_view, *((facts.factors, facts.reference) if facts else ()))
    conditions = await asyncio.to_thread(conditions_of, plan, canvas)
    if twin:
        reasons = await twins.extrapolations(house, twin, conditions)
        conditions = [each | twins.extrapolated(why) for each, why in zip(conditions, reasons, strict=True)]
        notes += twins.extrapolation_notes(reasons)
    return Layout(
        Design.once(list(map(Condition, conditions))),
        pinned={
            "picture": picture.model_dump(),
            "prints": {name: each.model_dump() for name, each in prints.items()},
            "lights": canvas.lights if twin else None,
        },
        holds={picture.sha256, *(each.sha256 for each in prints.values() if each.sha256)},
        ignore=None if boxes is None else known.ignore,
        truth=None if boxes is None else {picture.camera or "": boxes},
        scene=known.scene,
        virtual=picture.virtual,
        notes=notes,
    )


async def carry_out(job: Job[DigitalPlan]) -> None:
    if job.plan.imitate:
        return await imitation.carry_out(job, job.plan.imitate)
    picture, lights = Picture(**job.pinned["picture"]), job.pinned["lights"]
    prints = {name: Print(**each) for name, each in job.pinned["prints"].items()}
    if not await job.made():
        source = _unchanged(job.house, picture, lights is not None)
        jpeg = await job.house.executor.run("labd.worker.reports:thumbnail", source, BACKDROP_PX, deadline_s=MEASURE_S)
        await job.keep("unchanged.jpg", jpeg, {"virtual": picture.virtual})
    wanted = (
        Wanted(step.number, frames_of(job, step.number, picture, values, prints.get(str(values.get("patch"))), setting))
        for step, values in await job.todo()
        for setting in [None if lights is None else twins.setting_of(values, lights)]
    )
    return await render(job, wanted)


def _unchanged(house: House, picture: Picture, is_twin: bool) -> Source:
    return twins.under_reference(house, picture) if is_twin else picture.source(house)


async def _detected(house: House, source: Source, detector: Identity, ignore: list[str]) -> list[TrueBox]:
    [found] = await pictures.detected(house, detector, [source])
    if not (boxes := [box for box in found if box.label not in ignore]):
        raise InvalidError(f'{detector.model} finds nothing in the picture; give its objects as "scene" or "truth"')
    return _named(boxes)


def _named(boxes: list[TrueBox]) -> list[TrueBox]:
    from labd.analysis.stable import name_objects  # With pandas, which is slow to import.

    return name_objects(boxes)
