"""The files that a run needs beyond its frames' own, so that deleting an asset or another run cannot take them away."""

from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.store.schema import holds


def add(db: Connection, run: int, hashes: Collection[str], checkpoint: bool = False) -> None:
    if new := set(hashes) - set(db.scalars(sa.select(holds.c.sha256).where(holds.c.run_id == run))):
        db.execute(holds.insert().values(run_id=run, checkpoint=checkpoint), [{"sha256": sha256} for sha256 in new])


def checkpoint(db: Connection, run: int) -> str | None:
    return db.scalar(sa.select(holds.c.sha256).where(holds.c.run_id == run, holds.c.checkpoint)) or None


def release(db: Connection, run: int, only_checkpoint: bool = False) -> set[str]:
    """Returns the files that were held."""
    own = holds.delete().where(holds.c.run_id == run)
    return set(db.scalars((own.where(holds.c.checkpoint) if only_checkpoint else own).returning(holds.c.sha256)))
