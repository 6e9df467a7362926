"""A figure placed across backgrounds: one step for each place and outfit."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from labd.core.conditions import Condition, Design, Step, limit_steps
from labd.core.errors import InvalidError, nearest
from labd.core.factors import MAX_STEPS, Values
from labd.core.photosim import OBJECT, ON_FIGURE_IOU, OUTFIT, PLACE, RENDERER, Place, places
from labd.core.plans.photosim import PhotosimPlan
from labd.core.scoring import Identity, Recipe
from labd.core.truth import TrueBox
from labd.daemon.house import House
from labd.daemon.kinds.job import Job, Layout
from labd.daemon.kinds.photosim_assets import Pinned, make_assets
from labd.daemon.kinds.photosim_backgrounds import View, scenery_of
from labd.daemon.kinds.photosim_outfits import outfits_of
from labd.daemon.kinds.pictures import MEASURE_S, asset_of
from labd.daemon.kinds.rendering import Wanted, render


async def lay_out(house: House, plan: PhotosimPlan, seed: int, detectors: list[Identity]) -> Layout:
    for identity in detectors:
        _check_finds(identity, plan.figure.label)
    width = None if plan.resize == "no" else plan.resize
    found = [await scenery_of(house, f"backgrounds.{n}", each, width) for n, each in enumerate(plan.backgrounds)]
    if (commonest := Counter(each.name for each in found).most_common(1)[0])[1] > 1:
        raise InvalidError(f'backgrounds: two are named "{commonest[0]}"; give one another "name"')
    files = plan.figure.model_dump(exclude={"label"}, exclude_none=True)
    figure = {role: await house.database.read(asset_of, f"figure.{role}", entry) for role, entry in files.items()}
    pinned = Pinned(
        figure={role: asset.sha256 for role, asset in figure.items()},
        backgrounds=found,
        outfits=await outfits_of(house, plan, [each.name for each in found]),
        srgb=True,
    )
    used = {outfit.colors_from for outfit in pinned.outfits} | {each.name for each in found if each.reference}
    samples = {name: sample for name, sample in pinned.samples(house, plan).items() if name in used}
    pinned.aspect = await house.executor.run(
        "labd.worker.photosim:examine", pinned.figure_files(house), samples, deadline_s=MEASURE_S
    )
    pictures = [picture for each in found for picture in each.pictures]
    textures = [outfit.texture for outfit in pinned.outfits if outfit.texture]
    floors = {float(str(identity.settings["min_confidence"])) for identity in detectors} or {plan.min_confidence}
    return Layout(
        await asyncio.to_thread(_design, plan, pinned),
        pinned.model_dump(mode="json", exclude_none=True),
        holds={*pinned.figure.values(), *textures, *(picture.sha256 for picture in pictures)},
        ignore=[],
        read_at={"threshold": floors.pop() if len(floors) == 1 else 0, "iou": ON_FIGURE_IOU},
        virtual=any(picture.virtual for picture in pictures),
    )


async def carry_out(job: Job[PhotosimPlan]) -> None:
    pinned = Pinned(**job.pinned)
    figures, samples = await make_assets(job, pinned), pinned.samples(job.house, job.plan)
    left: dict[frozenset[Any], list[tuple[Step, Values]]] = {}
    for step, values in await job.todo():
        seen = frozenset(item for item in values.items() if item[0] not in {*PLACE, *OUTFIT})
        left.setdefault(seen, []).append((step, values))
    for scenery in pinned.backgrounds:
        for view in scenery.views:
            if not (todo := left.get(frozenset((view.light | {"background": scenery.name}).items()))):
                continue
            recipe_values: dict[str, Any] = {"srgb": pinned.srgb}
            if scenery.reference:
                recipe_values["gain"] = await job.house.executor.run(
                    "labd.worker.photosim:gain",
                    pinned.get_background_source(job.house, view.picture),
                    *samples[scenery.name],
                    deadline_s=MEASURE_S,
                )
            await render(job, _wanted(todo, view, recipe_values, figures, pinned.aspect, job.plan.figure.label))


def _check_finds(identity: Identity, label: str) -> None:
    classes = identity.settings.get("classes")
    if label not in (known := list(map(str, classes if isinstance(classes, list) else identity.labels))):
        raise InvalidError(f'figure.label: {identity.model} does not look for "{label}": {nearest(label, known)}')


def _design(plan: PhotosimPlan, pinned: Pinned) -> Design:
    """Neighbours follow each other, since they are scored together."""
    conditions: list[Condition] = []
    outfits = [outfit.values for outfit in pinned.outfits]
    for asked, scenery in zip(plan.backgrounds, pinned.backgrounds, strict=True):
        size = scenery.palette.width, scenery.palette.height
        try:
            grid = list(islice(places(asked, size, pinned.aspect, plan.spacing), MAX_STEPS + 1))
        except InvalidError as error:
            raise InvalidError(f"backgrounds: {scenery.name}: {error}") from None
        if not grid:
            raise InvalidError(
                f"backgrounds: {scenery.name}: the figure has no place on rows {asked.far.y} to {asked.near.y}; "
                f"its feet must be in the region, and all of it in the picture, which is {size[0]} × {size[1]}"
            )
        limit_steps(len(conditions) + len(scenery.views) * len(grid) * len(outfits))
        conditions += [
            Condition({"background": scenery.name, **view.light, **place.values, **outfit})
            for view in scenery.views
            for place in grid
            for outfit in outfits
        ]
    return Design.once(conditions)


def _wanted(
    todo: list[tuple[Step, Values]],
    view: View,
    recipe_values: dict[str, Any],
    figures: dict[tuple[Any, ...], Path],
    aspect: float,
    label: str,
) -> Iterator[Wanted]:
    for step, values in todo:
        x, y, height = (float(values[name]) for name in PLACE)
        place = Place.at(x, y, height, aspect)
        recipe = Recipe(
            RENDERER, {"box": list(place), **recipe_values}, {"figure": figures[tuple(map(values.get, OUTFIT))]}
        )
        yield Wanted(
            step.number, [(view.picture, recipe)], {view.picture.camera or "": [TrueBox(label, *place, OBJECT)]}
        )
