"""Commits steps whose frames are recipes."""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from itertools import islice
from typing import Any

from labd.core.scoring import Recipe
from labd.daemon.kinds.job import Job, Made
from labd.daemon.kinds.pictures import MEASURE_S, Picture
from labd.daemon.overlap import overlapped
from labd.store.scenes import Views

STEPS_AT_ONCE = 64


@dataclass(frozen=True)
class Wanted:
    step: int
    frames: Sequence[tuple[Picture, Recipe]]
    truth: Views | None = None
    segment: int | None = None


async def render(job: Job[Any], wanted: Iterable[Wanted]) -> None:
    """Each frame is rendered once here, for its luma and to prove its recipe, and is then thrown away."""
    remaining = iter(wanted)

    async def following() -> Coroutine[Any, Any, list[Made]] | None:
        batch = await asyncio.to_thread(list, islice(remaining, STEPS_AT_ONCE))
        return _measured(job, batch) if batch else None

    async with aclosing(overlapped(following, lambda: job.house.executor.width)) as batches:
        async for made in batches:
            await job.commit(made)


async def _measured(job: Job[Any], batch: list[Wanted]) -> list[Made]:
    sources = [picture.source(job.house, recipe) for each in batch for picture, recipe in each.frames]
    deadline_s = MEASURE_S + len(sources)
    found = iter(await job.house.executor.spread("labd.worker.media:measure", sources, deadline_s=deadline_s))
    made = []
    for each in batch:
        own = list(islice(found, len(each.frames)))
        if problem := next((one for one in own if isinstance(one, str)), None):
            made.append(Made(each.step, problem=problem))
        else:
            pairs = zip(each.frames, own, strict=True)
            frames = [picture.rendered(recipe, one["luma"], one["clipped"]) for (picture, recipe), one in pairs]
            made.append(Made(each.step, frames, each.truth, segment=each.segment))
    return made
