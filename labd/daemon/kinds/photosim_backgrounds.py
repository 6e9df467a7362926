"""The pictures that a photosim plan's backgrounds stand for: an upload, a stored frame, or a whole light sweep."""

from pydantic import BaseModel
from sqlalchemy import Connection

from labd.core.errors import InvalidError, TooLargeError
from labd.core.factors import Values
from labd.core.photosim import OUTFIT, PLACE
from labd.core.plans import ON_THE_RIG
from labd.core.plans.photosim import Background
from labd.daemon.house import House
from labd.daemon.kinds.pictures import Picture, resolve, run_of
from labd.labels.text import about
from labd.store import designs, sightings, trials

MOST_LIGHTS = 1000
MOST_PIXELS = 25_000_000
_TAKEN = {"background", *PLACE, *OUTFIT, "file", "patch", "target"}
"""Factors that mean something else in a photosim run's tables."""


class View(BaseModel, frozen=True):
    picture: Picture
    light: Values
    """The factors of a stored frame."""


class Scenery(BaseModel, frozen=True):
    """One entry of `backgrounds`. Plain JSON, to be pinned."""

    name: str
    views: list[View]
    reference: Picture | None = None
    """Under this one's light the figure has its own colours. With none, it has them in every view."""

    @property
    def palette(self) -> Picture:
        return self.reference or self.views[0].picture

    @property
    def pictures(self) -> list[Picture]:
        return [self.palette, *(view.picture for view in self.views)]


async def scenery_of(house: House, field: str, background: Background, width: int | None) -> Scenery:
    entries = [background.file] if background.file else await house.database.read(_sweep, field, background)
    pictures = await resolve(house, field, entries, width)
    if (first := pictures[0]).width * first.height > MOST_PIXELS:
        size = f"{first.width} × {first.height}"
        raise TooLargeError(f'{field}: {size} is over {MOST_PIXELS // 10**6} megapixels; give a smaller "resize"')
    lights, reference = await house.database.read(_lights, field, pictures)
    lit_as = await resolve(house, field, [f"frame:{reference}"], width) if reference and background.relight else [None]
    return Scenery(
        name=background.name or (f"run {background.run}" if background.run else first.name),
        views=[View(picture=picture, light=light) for picture, light in zip(pictures, lights, strict=True)],
        reference=lit_as[0],
    )


def _sweep(db: Connection, field: str, background: Background) -> list[str]:
    assert background.run
    stored = run_of(db, field, background.run)
    if stored["kind"] not in ON_THE_RIG:
        raise InvalidError(f"{field}: run {background.run} is a {stored['kind']} run; name a physical one, or a file")
    if not stored["captured"] and not stored["finished_at"]:
        raise InvalidError(f"{field}: run {background.run} is still taking its frames; wait for it")
    with about(field):
        found = sightings.of_one_camera(db, background.run, background.camera)
    if len(found) > MOST_LIGHTS:
        raise TooLargeError(f"{field}: run {background.run} has over {MOST_LIGHTS:,} conditions; name single frames")
    return [f"frame:{each.frame}" for each in found]


def _lights(db: Connection, field: str, pictures: list[Picture]) -> tuple[list[Values], int | None]:
    """Each picture's factors, and the frame of their run's first reference."""
    if not (run := pictures[0].run):
        return [{}], None
    conditions, lights = designs.conditions(db, run), []
    for picture in pictures:
        assert picture.frame
        trial = trials.row(db, trials.frame(db, picture.frame)["trial_id"])
        if trial["status"] != "ok":
            raise InvalidError(f"{field}: {picture.name} is of a trial that was {trial['status']}; choose another")
        index = sightings.condition_of(db, picture.frame)
        values = conditions[index].values if conditions and index is not None else {}
        lights.append({f"background_{name}" if name in _TAKEN else name: value for name, value in values.items()})
    return lights, sightings.first_reference(db, run, pictures[0].camera)
