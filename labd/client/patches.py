"""Patches, as a notebook sees them."""

from collections.abc import Iterable
from pathlib import Path

from labd.client import plans
from labd.client.connection import PATIENT, Connection
from labd.core.assets import is_stored
from labd.core.schema import validate
from labd.patches.colors_schema import Colors, Where
from labd.patches.printing_order import Order

Picture = str | Path | int
"""A file, which is uploaded; `asset:ID`, or the id alone; a patch run, as `run:ID`; or for a photo, `frame:ID`."""


class Patches:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def pdf(
        self,
        *patches: Picture,
        cm: float | Iterable[float],
        paper: str = "a4",
        noise: bool = False,
        seed: int | None = None,
        name: str | None = None,
    ) -> bytes:
        """A document with each patch at each width. `noise` adds a control for each; for a patch run's, its own."""
        widths = cm if isinstance(cm, str) or not isinstance(cm, Iterable) else list(cm)
        order = validate(Order, {"cm": widths, "paper": paper, "noise": noise, "seed": seed, "name": name})
        params = order.model_dump(exclude_none=True) | {"patch": [self._stored(each) for each in patches]}
        return self._connection.content("/v1/patches/pdf", params=params, timeout=PATIENT)

    def colors(
        self, patch: Picture, photo: Picture, corners: object = None, as_given: bool = False, format: str = "png"
    ) -> Colors:
        """Compares a patch with its photo. The answer's `rectified` can be the patch of a digital run.

        `corners` are four points in any order, or text. Without them, the patch is looked for.
        """
        where = validate(Where, {"corners": corners, "as_given": as_given}).model_dump()
        asked = where | {"patch": self._stored(patch), "photo": self._stored(photo), "format": format}
        return Colors(**self._connection.json("POST", "/v1/patches/colors", content=plans.body(asked), timeout=PATIENT))

    def _stored(self, picture: Picture) -> str:
        if not isinstance(picture, str | Path):
            return f"asset:{int(picture)}"
        return str(picture) if is_stored(str(picture)) else plans.upload(self._connection, Path(picture))
