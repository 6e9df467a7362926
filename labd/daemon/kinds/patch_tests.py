"""What a patch is tested on: pictures that training never sees, and where the patch lies in each."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sqlalchemy import Connection

from labd.analysis.tables import whole
from labd.core.factors import Values
from labd.core.plans.patch import BARE, PatchPlan
from labd.core.scoring import Recipe
from labd.daemon.house import House
from labd.daemon.kinds.job import Job
from labd.daemon.kinds.patch_stock import Item
from labd.daemon.kinds.rendering import Wanted
from labd.patches import places
from labd.store import scorings
from labd.store.query import Query

LEAST_PLACEMENTS = 48
"""A global patch is tried at this many places in all, however few the pictures."""
LIGHTS_OF_ONE = 24


@dataclass(frozen=True)
class Case:
    item: Item
    values: Values
    placements: list[list[Any]]
    """For each frame, the corners of each copy of the patch."""
    changes: dict[str, float] = field(default_factory=dict)


def shuffled(items: Sequence[Item], seed: int) -> list[Item]:
    """In an order that depends on their content, and not on their names or ids."""
    return sorted(items, key=lambda item: random.Random(f"{seed} {item.group}").random())


def cases_of(plan: PatchPlan, items: Sequence[Item], seen: bool, seed: int) -> list[Case]:
    """A picture that training has `seen` is tested at other places and under other light, drawn as training does."""
    rng, variation = np.random.default_rng([seed, 1]), plan.variation if seen else places.EXACT
    chosen = [items[0]] * LIGHTS_OF_ONE if seen else items
    cases = []
    for item in chosen:
        boxes, size = item.boxes or [], (item.picture.width, item.picture.height)
        if plan.method == "local":
            targets = places.as_rows([box for box in boxes if not box.crowd])
            frames: list[Any] = [[places.on_target(box, plan.side, variation, rng) for box in targets]]
        else:
            count, rows = math.ceil(LEAST_PLACEMENTS / len(chosen)), places.as_rows(boxes)
            frames = [[places.in_the_clear(size, rows, plan.side, variation, rng)] for _ in range(count)]
        changes = places.light(variation, rng) if seen and item.setting is None else {}
        cases.append(Case(item, item.values, np.round(frames, 3).tolist(), changes))
    return cases


def wanted(job: Job[PatchPlan], cases: list[Case], prints: dict[str, str], steps: list[int]) -> Iterator[Wanted]:
    """`prints` has a file for each value of `patch`. Steps go through them for one case after another."""
    from labd.analysis.stable import name_objects  # With pandas, which is slow to import.

    names = list(prints)
    for step in steps:
        number, name = (step - 1) // len(names), names[(step - 1) % len(names)]
        case, files = cases[number], {} if name == BARE else {"patch": job.house.files.path(prints[name])}
        item, frames = case.item, []
        for index, corners in enumerate([[]] if name == BARE else case.placements):
            values: dict[str, Any] = {"corners": corners, "changes": case.changes}
            if item.setting is not None:
                values |= {"setting": item.setting, "seed": number * LEAST_PLACEMENTS + index}
            frames.append((item.picture, Recipe("digital/1" if item.setting is None else "twin/1", values, files)))
        yield Wanted(step, frames, {item.picture.camera or "": name_objects(item.boxes or [])})


def read_score(db: Connection, house: House, run_id: int, patch_count: int) -> dict[str, Any]:
    """Return the run's score for the detector that was trained against."""
    from labd.analysis.patch_score import compute_patch_score  # With pandas, which is slow to import.

    zone = house.settings.timezone
    filters = {"run": [str(run_id)], "detector": scorings.names(db, run_id)[:1]}
    objects = whole(db, Query("objects", zone, filters))
    detections = whole(db, Query("detections", zone, filters))
    summaries = whole(db, Query("summaries", zone, filters, by=["patch"]))
    return compute_patch_score(objects, detections, summaries, patch_count)
