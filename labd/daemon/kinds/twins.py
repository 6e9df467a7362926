"""The twins that a digital plan names."""

from dataclasses import dataclass

from labd.core.errors import InvalidError, nearest
from labd.core.factors import Values
from labd.core.scoring import Recipe, Source
from labd.core.setups import is_bare
from labd.core.twins import TwinFacts, of_the_light
from labd.daemon.house import House
from labd.daemon.kinds import pictures
from labd.daemon.kinds.pictures import Picture

READ_S = 300


@dataclass(frozen=True)
class Named:
    picture: Picture
    """Its file is the twin."""
    facts: TwinFacts

    @classmethod
    def of(cls, name: str, sha256: str, facts: TwinFacts) -> Named:
        own = facts.model_dump(include={"width", "height", "camera", "frame", "run", "virtual"})
        return cls(Picture(name=name, sha256=sha256, **own), facts)


async def named(house: House, entry: str) -> list[Named]:
    """One file, or all of a twin run's."""
    if entry.startswith("run:"):
        files = await house.database.read(pictures.assets_of_run, "twin", entry, "twin")
    else:
        files = [await house.database.read(pictures.asset_of, "twin", entry)]
    found = []
    for file in files:
        try:
            facts = await house.executor.run(
                "labd.worker.twin:describe", house.files.path(file.sha256), deadline_s=READ_S
            )
        except InvalidError as error:
            raise InvalidError(f"twin: {file.name}: {error}") from None
        # An uploaded twin may come from another database, whose frames have other numbers.
        own = facts if file.run else facts.model_copy(update={"frame": None, "run": None})
        found.append(Named.of(file.name, file.sha256, own))
    return found


def chosen(found: list[Named], camera: str | None) -> Named:
    own = [each for each in found if camera in {None, each.facts.camera}]
    bare = [each for each in own if is_bare(each.facts.setup)] or own
    if len(bare) != 1:
        cameras = nearest(camera or "", dict.fromkeys(each.facts.camera or "" for each in found))
        raise InvalidError(f"twin: that run has several; name one as asset:ID, or give its camera: {cameras}")
    return bare[0]


def setting_of(values: Values, factors: list[str]) -> Values:
    return {name: values[name] for name in factors if name in values}


def under_reference(house: House, twin: Picture) -> Source:
    return twin.source(house, Recipe("twin/1", {"setting": {}, "seed": 0}))


def marks(facts: TwinFacts, values: Values, extrapolation: str | None) -> Values:
    """The light's factors, and how far the twin can be trusted at them."""
    setting = setting_of(values, facts.factors)
    fitted = any(each.items() <= setting.items() for each in facts.captured)
    return setting | {"fitted": "yes" if fitted else "no"} | extrapolated(extrapolation)


def extrapolated(reason: str | None) -> Values:
    return {"extrapolated": "yes" if reason else "no"}


async def extrapolations(house: House, twin: Named, conditions: list[Values]) -> list[str | None]:
    """A light that the twin does not have, such as a lamp that was never on, is an error."""
    facts = twin.facts
    settings = [setting_of(each, facts.factors) | (of_the_light(each) if facts.camera else {}) for each in conditions]
    file = house.files.path(twin.picture.sha256)
    reasons: list[str | None] = await house.executor.run("labd.worker.twin:check", file, settings, deadline_s=READ_S)
    return reasons


def extrapolation_notes(reasons: list[str | None]) -> list[str]:
    beyond = [reason for reason in reasons if reason]
    count = f"The twin extrapolates in {len(beyond)} of {len(reasons)} conditions, marked in the column extrapolated"
    return [f"{count}; the first: {beyond[0]}"] if beyond else []
