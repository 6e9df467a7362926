"""A digital run's patches, and the recipes of its frames."""

from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel

from labd.core.classes import folded
from labd.core.digital import CHANGES, CONTROLS, corners_of
from labd.core.errors import InvalidError
from labd.core.factors import Values
from labd.core.plans.digital import DigitalPlan
from labd.core.scoring import Recipe
from labd.core.setups import is_bare
from labd.daemon.house import House
from labd.daemon.kinds import pictures
from labd.daemon.kinds.job import Job
from labd.daemon.kinds.pictures import Picture

MAX_PATCH_PIXELS = 25_000_000
TWIN_FRAMES = 10


class Print(BaseModel, frozen=True):
    """A control takes its shape from the file, if there is one."""

    sha256: str | None = None
    aspect: float = 1
    control: str | None = None

    def as_control(self, control: str) -> Print:
        return self.model_copy(update={"control": control})


async def prints_of(house: House, plan: DigitalPlan) -> dict[str, Print]:
    """By the value of `patch`; the controls last."""
    files = [each.file for each in plan.patches]
    found: dict[str, Print] = {}
    for asked, picture in zip(plan.patches, await pictures.resolve(house, "patches", files), strict=True):
        name = asked.name or PurePosixPath(picture.name).stem
        if picture.position is not None or picture.width * picture.height > MAX_PATCH_PIXELS:
            raise InvalidError(f"patches: {picture.name} must be a picture of at most 25 megapixels")
        if folded(name) in map(folded, [*found, *CONTROLS]) or is_bare({"patch": name.lower()}):
            raise InvalidError(f'patches: the name "{name}" is taken; give another, as in {{other: {picture.name}}}')
        found[name] = Print(sha256=picture.sha256, aspect=picture.height / picture.width)
    first = next(iter(found.values()), Print())
    return found | {control: first.as_control(control) for control in CONTROLS}


def frames_of(
    job: Job[DigitalPlan], step: int, picture: Picture, values: Values, patch: Print | None, setting: Values | None
) -> list[tuple[Picture, Recipe]]:
    """With a `setting`, the picture's file is a twin."""
    plan, files = job.plan, {}
    own: dict[str, Any] = {"changes": {name: values[name] for name in CHANGES if name in values}}
    if patch:
        corners = corners_of(values, patch.aspect, (picture.width, picture.height), plan.field_of_view)
        own["corners"] = [[[round(each, 3) for each in corner] for corner in corners]]
        own |= {"control": patch.control, "noise_seed": job.seed} if patch.control else {}
        own |= {"paste_last": True} if plan.paste == "last" else {}
        files = {"patch": job.house.files.path(patch.sha256)} if patch.sha256 else {}
    if setting is None:
        return [(picture, Recipe("digital/1", own, files))]
    count = plan.frames or TWIN_FRAMES
    seeds = ((job.seed + step * count + index) % 2**53 for index in range(count))
    return [(picture, Recipe("twin/1", own | {"setting": setting, "seed": seed}, files)) for seed in seeds]
