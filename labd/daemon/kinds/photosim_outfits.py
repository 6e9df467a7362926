"""What the figure of a photosim plan wears: each pattern, in each background's colours, with and without shading."""

from collections import Counter
from pathlib import PurePath

from labd.core.errors import InvalidError, TooLargeError, nearest
from labd.core.photosim import Outfit
from labd.core.plans.photosim import FRACTAL, MEAN, ORIGINAL, PhotosimPlan, Texture
from labd.daemon.house import House
from labd.daemon.kinds.pictures import resolve

MOST_OUTFITS = 100


async def outfits_of(house: House, plan: PhotosimPlan, backgrounds: list[str]) -> list[Outfit]:
    sources = list(dict.fromkeys(_background(name, backgrounds) for name in plan.colors_from or backgrounds))
    if plan.colors_from and not {MEAN, FRACTAL} & set(plan.patterns):
        raise InvalidError('colors_from: only the patterns mean and 1/f take colours; add one to "patterns"')
    if any(plan.shading or ()) and plan.patterns == [ORIGINAL]:
        raise InvalidError('shading: it is added to a pattern, and the figure wears none; add one to "patterns"')
    shadings = ["yes" if each else "no" for each in plan.shading or [bool(plan.figure.shading)]]
    cloths: list[Outfit] = []
    for pattern in plan.patterns:
        if isinstance(pattern, Texture):
            cloths.append(await _textured(house, pattern))
        else:
            cloths += [
                Outfit(pattern=pattern, colors_from=name) for name in ([None] if pattern == ORIGINAL else sources)
            ]
    if (commonest := Counter(each.cloth for each in cloths).most_common(1)[0])[1] > 1:
        raise InvalidError(f'patterns: two are named "{commonest[0]}"; give one another "name"')
    outfits = [
        cloth.model_copy(update={"shading": shading})
        for cloth in cloths
        for shading in (["no"] if cloth.pattern == ORIGINAL else shadings)
    ]
    if len(outfits) > MOST_OUTFITS:
        raise TooLargeError(
            f"patterns: {len(outfits)} outfits are over the limit of {MOST_OUTFITS}; narrow colors_from"
        )
    return outfits


def _background(typed: str, names: list[str]) -> str:
    """By its name, with or without a file's ending."""
    known = {PurePath(name).stem.lower(): name for name in names} | {name.lower(): name for name in names}
    if typed not in names and typed.lower() not in known:
        raise InvalidError(f'colors_from: there is no background "{typed[:100]}": {nearest(typed, names)}')
    return typed if typed in names else known[typed.lower()]


async def _textured(house: House, texture: Texture) -> Outfit:
    if texture.file:
        [picture] = await resolve(house, "patterns", [texture.file])
        if picture.position is not None:
            raise InvalidError(f"patterns: {picture.name} is part of a video; save it, and name that file")
        outfit = Outfit(pattern=texture.name or picture.name, texture=picture.sha256, size=texture.size)
    else:
        outfit = Outfit(pattern=texture.name or f"#{bytes(texture.color or ()).hex()}", color=texture.color)
    if outfit.pattern in {ORIGINAL, MEAN, FRACTAL}:
        raise InvalidError(f'patterns: "{outfit.pattern}" is one of labd\'s own; give the texture another "name"')
    return outfit
