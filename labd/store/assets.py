"""Files that users upload for their plans, and that runs make."""

from collections.abc import Collection
from itertools import batched
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.core.assets import Asset
from labd.core.clock import now
from labd.core.errors import NotFoundError
from labd.store.schema import assets


def add(
    db: Connection, name: str, sha256: str, size: int, run: int | None = None, about: dict[str, Any] | None = None
) -> Asset:
    """The same bytes, under the same name and from the same run or the same directory, are one asset."""
    same = sa.select(assets).where(assets.c.sha256 == sha256, assets.c.name == name, assets.c.run == run)
    for row in db.execute(same).mappings().all():
        if run is not None or row["about"] == about:
            return Asset(**row)
    insert = assets.insert().values(name=name, sha256=sha256, bytes=size, created_at=now(), run=run, about=about)
    return Asset(**db.execute(insert.returning(assets)).mappings().one())


def made_by(db: Connection, runs: Collection[int]) -> list[Asset]:
    """In the order in which they were made."""
    query = sa.select(assets).where(assets.c.run.in_(runs)).order_by(assets.c.id)
    return [Asset(**row) for row in db.execute(query).mappings()]


def describe(db: Connection, asset: int, **entries: Any) -> None:
    """Adds to what is said of it."""
    about = (get(db, [asset])[0].about or {}) | entries
    db.execute(assets.update().where(assets.c.id == asset).values(about=about))


def get(db: Connection, ids: Collection[int]) -> list[Asset]:
    found: dict[int, Asset] = {}
    for batch in batched(ids, 10_000):
        rows = db.execute(sa.select(assets).where(assets.c.id.in_(batch))).mappings()
        found |= {row["id"]: Asset(**row) for row in rows}
    if missing := [asset for asset in ids if asset not in found]:
        raise NotFoundError(f"there is no asset {missing[0]}")
    return [found[asset] for asset in ids]


def listing(db: Connection, limit: int, before: int | None) -> list[Asset]:
    query = sa.select(assets).order_by(assets.c.id.desc()).limit(limit)
    return [Asset(**row) for row in db.execute(query.where(assets.c.id < before) if before else query).mappings()]
