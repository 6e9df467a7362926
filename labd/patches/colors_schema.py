"""What a colour analysis is asked, and what it answers."""

import re
import unicodedata
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, BeforeValidator, model_validator

from labd.core.placing import Corners
from labd.core.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

UNITS = {"hue": "degrees", "saturation": "%", "value": "%", "red": "0–255", "green": "0–255", "blue": "0–255"}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?")


def _as_typed(typed: object) -> object:
    if isinstance(typed, list) and len(typed) == 8:
        return list(zip(typed[::2], typed[1::2], strict=True))
    if not isinstance(typed, str):
        return typed
    text = unicodedata.normalize("NFKC", typed[:2000]).lower().replace("\N{MINUS SIGN}", "-")
    # Labels such as `x1=` or `top left:`, and units.
    text = re.sub(r"""["']?[a-z][a-z _-]{0,20}\d?["']? ?[:=]|px|[][(){};|/x×]""", " ", text)
    groups = [group for each in text.split() if (group := each.strip(","))]
    # Eight groups are eight numbers, so a comma inside one is a decimal comma.
    numbers = [each.replace(",", ".") for each in groups] if len(groups) == 8 else text.replace(",", " ").split()
    if len(numbers) != 8 or not all(map(_NUMBER.fullmatch, numbers)):
        raise ValueError(f'cannot read "{typed[:80]}" as four points; write them as "X,Y X,Y X,Y X,Y"')
    return _as_typed([float(number) for number in numbers])


class Where(Schema):
    corners: Annotated[Corners, BeforeValidator(_as_typed)] | None = None
    """In the photo's pixels, or in shares of its sides, in any order. Without them, the patch is looked for."""
    as_given: bool = False
    """The corners are the patch's own top left, top right, bottom right and bottom left, and are not checked."""

    @model_validator(mode="after")
    def _has_corners(self) -> Where:
        if self.as_given and not self.corners:
            raise ValueError("as_given needs the corners")
        return self


class Distribution(BaseModel):
    mean: float | None
    std: float | None
    """For hue both are circular, and None if there is no colour or no hue prevails."""
    shares: list[float]
    """32 even bins over the range. For hue, 36 that are centred on 0, 10, ... 350 degrees and weighted by chroma."""


class Channel(BaseModel):
    original: Distribution
    photo: Distribution
    shift: float | None
    """The mean change of a pixel. For hue, the short way round."""
    distance: float | None
    """The earth mover's distance between the two distributions, in the channel's unit."""


class Colors(BaseModel):
    patch: str
    photo: str
    simulated: bool
    corners: Corners
    """In the photo's pixels: the patch's own top left, top right, bottom right and bottom left."""
    match: float | None
    """How well the rectified photo's pattern correlates with the patch's; None for a plain patch."""
    photo_px: float
    """The patch's mean side in the photo."""
    pixels: int
    """How many were compared."""
    clipped: float
    """The share of them in which a channel of the photo is at its top."""
    channels: dict[str, Channel]
    rectified: str | None = None
    figure: str | None = None
    """Each as `asset:ID`, where a daemon made them."""

    def rows(self) -> list[dict[str, str | float | None]]:
        return [
            {"channel": name, "unit": UNITS[name]}
            | {"original_mean": each.original.mean, "original_std": each.original.std}
            | {"photo_mean": each.photo.mean, "photo_std": each.photo.std}
            | {"shift": each.shift, "distance": each.distance}
            for name, each in self.channels.items()
        ]

    def table(self) -> pd.DataFrame:
        """One row per channel."""
        import pandas as pd

        return pd.DataFrame(self.rows()).assign(simulated=self.simulated)
