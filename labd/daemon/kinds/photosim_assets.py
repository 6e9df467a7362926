"""The pictures that a photosim run keeps: each pattern, the figure in each outfit, and each resized background."""

import re
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from labd.core.factors import Values
from labd.core.photosim import OUTFIT, Outfit, color_region
from labd.core.plans.photosim import PhotosimPlan
from labd.core.scoring import Source
from labd.daemon.house import House
from labd.daemon.kinds.job import Job
from labd.daemon.kinds.photosim_backgrounds import Scenery
from labd.daemon.kinds.pictures import MEASURE_S, Picture


class Pinned(BaseModel):
    figure: dict[str, str]
    """The hashes of its files, by the plan's fields."""
    aspect: float = 0
    backgrounds: list[Scenery]
    outfits: list[Outfit]
    srgb: bool = False
    """Whether backgrounds are converted to sRGB. It is pinned so that a resumed run matches its stored outfits."""

    def get_background_source(self, house: House, picture: Picture) -> Source:
        return replace(picture.source(house), srgb=self.srgb)

    def figure_files(self, house: House) -> dict[str, Path]:
        return {role: house.files.path(sha256) for role, sha256 in self.figure.items()}

    def samples(self, house: House, plan: PhotosimPlan) -> dict[str, tuple[Any, Any]]:
        """For each background, the picture and the region that give a pattern its colours."""
        return {
            own.name: (self.get_background_source(house, own.palette), color_region(asked, own.palette.width))
            for asked, own in zip(plan.backgrounds, self.backgrounds, strict=True)
        }


async def make_assets(job: Job[PhotosimPlan], pinned: Pinned) -> dict[tuple[Any, ...], Path]:
    """Those that are not made yet. Returns the dressed figures, by their values of `OUTFIT`."""
    house, samples = job.house, pinned.samples(job.house, job.plan)
    made = {(each.about["shows"], each.about["title"]): each for each in (await job.made()).values() if each.about}
    virtual = {each.name for each in pinned.backgrounds if each.palette.virtual}

    async def keep(shows: str, title: str, png: bytes | None, values: Values) -> None:
        if png and (shows, title) not in made:
            words = re.sub(r"(?i)\.(png|jpe?g|webp|tiff?|bmp)\b", "", title).replace("1/f", "1f")
            name = "-".join([shows, *re.findall(r"\w+", words.lower())])[:60]
            name += f"-{len(made)}" if any(each.name == f"{name}.png" for each in made.values()) else ""
            origin = values.get("background", values.get("colors_from"))
            about = {"shows": shows, "title": title, "virtual": origin in virtual, **values}
            made[shows, title] = await job.keep(f"{name}.png", png, about)

    for title, group in groupby(pinned.outfits, lambda outfit: outfit.cloth):
        first, *_ = outfits = list(group)
        if all(("figure", outfit.title) in made for outfit in outfits):
            continue
        cloth = house.files.path(first.texture) if first.texture else samples.get(first.colors_from or "")
        pattern, dressed = await house.executor.run(
            "labd.worker.photosim:dress", pinned.figure_files(house), outfits, cloth, job.seed, deadline_s=MEASURE_S
        )
        await keep("pattern", title, pattern, {name: own for name, own in first.values.items() if name != "shading"})
        for outfit, png in zip(outfits, dressed, strict=True):
            await keep("figure", outfit.title, png, outfit.values)
    for name, (source, _) in samples.items():
        if ("background", name) not in made:
            png = await house.executor.run("labd.worker.media:render", source, deadline_s=MEASURE_S)
            await keep("background", name, png, {"background": name})

    figures = {tuple(map(outfit.values.get, OUTFIT)): made["figure", outfit.title] for outfit in pinned.outfits}
    backgrounds = [made["background", name].id for name in samples]
    await job.record(pictures={"figures": [each.id for each in figures.values()], "backgrounds": backgrounds})
    return {worn: house.files.path(asset.sha256) for worn, asset in figures.items()}
