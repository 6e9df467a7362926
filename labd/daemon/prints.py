"""Has the worker print a stored patch, or compare it with its photo."""

from pathlib import PurePosixPath
from typing import Any

from sqlalchemy import Connection

from labd.core.errors import InvalidError
from labd.core.scoring import Source
from labd.core.simulation_mark import add_simulation_mark
from labd.daemon.house import House
from labd.daemon.kinds import pictures
from labd.patches.colors_schema import Colors, Where
from labd.patches.printing_order import Order
from labd.store import assets
from labd.store.database import to_the_end

DRAW_S = 600


async def pdf(house: House, entries: list[str], order: Order) -> bytes:
    patches = await house.database.read(lambda db: [_patch(db, house, entry) for entry in entries])
    made: bytes = await house.executor.run("labd.worker.prints:pdf", patches, order.model_dump(), deadline_s=DRAW_S)
    return made


async def colors(house: House, patch: str, photo: str, where: Where, format: str) -> Colors:
    """The rectified photo and the figure become assets."""
    original = await house.database.read(_patch, house, patch)
    [picture] = await pictures.resolve(house, "photo", [photo])
    seen, asked = (
        (picture.name, picture.source(house), picture.virtual, 0),
        where.model_dump(include=set(Where.model_fields)),
    )
    made: tuple[Colors, bytes, bytes] = await house.executor.run(
        "labd.worker.prints:compare", original, seen, asked, format, deadline_s=DRAW_S
    )
    found, png, figure = made
    stem = PurePosixPath(found.patch).stem[:200]
    about = {"patch": patch, "photo": photo, "corners": found.corners, "virtual": found.simulated}
    files = {f"{stem}-photographed.png": png, f"{stem}-colors.{format}": figure}
    if found.simulated:
        files = {name: add_simulation_mark(data) for name, data in files.items()}
    found.rectified, found.figure = await to_the_end(lambda: _keep(house, files, about))
    return found


def _patch(db: Connection, house: House, entry: str) -> tuple[str, Source, bool, int]:
    if entry.startswith("frame:"):
        raise InvalidError(f"patch: {entry} is a whole frame; name the patch itself, as a file or asset:ID")
    asset = pictures.asset_of(db, "patch", entry)
    return asset.name, Source(house.files.path(asset.sha256)), asset.virtual, (asset.about or {}).get("seed", 0)


def _keep(house: House, files: dict[str, bytes], about: dict[str, Any]) -> list[str]:
    with house.files.guard:
        hashes = house.files.put(files.values())
        with house.database.writing() as db:
            return [
                f"asset:{assets.add(db, name, sha256, len(data), about=about).id}"
                for (name, data), sha256 in zip(files.items(), hashes, strict=True)
            ]
