"""What is remembered of a rig between runs: how it was left, and its calibrations."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, RowMapping

from labd.core.clock import now
from labd.core.setups import Standing
from labd.store.schema import calibrations, rigs


def standing(db: Connection, rig: str) -> Standing:
    return Standing(**db.scalar(sa.select(rigs.c.standing).where(rigs.c.name == rig)) or {})


def set_standing(db: Connection, rig: str, left: Standing) -> None:
    db.execute(rigs.delete().where(rigs.c.name == rig))
    db.execute(rigs.insert().values(name=rig, standing=left.model_dump()))


def doubt_standing(db: Connection, rig: str, asked: Standing | None = None, change: str | None = None) -> None:
    set_standing(db, rig, standing(db, rig).model_copy(update={"doubtful": True, "asked": asked, "change": change}))


def add_calibration(db: Connection, rig: str, run: int, summary: dict[str, Any], data: dict[str, Any]) -> int:
    insert = calibrations.insert().values(rig=rig, run=run, created_at=now(), summary=summary, data=data)
    version: int = db.execute(insert.returning(calibrations.c.id)).scalar_one()
    return version


def latest_calibration(db: Connection, rig: str) -> int | None:
    return db.scalar(sa.select(sa.func.max(calibrations.c.id)).where(calibrations.c.rig == rig)) or None


def calibration_summary(db: Connection, rig: str) -> dict[str, Any] | None:
    c = calibrations.c
    found = db.execute(
        sa.select(c.id, c.run, c.created_at, c.summary).where(c.rig == rig).order_by(c.id.desc()).limit(1)
    ).first()
    return {"version": found.id, "run": found.run, "created_at": found.created_at, **found.summary} if found else None


def calibration(db: Connection, version: int) -> RowMapping:
    return db.execute(sa.select(calibrations).where(calibrations.c.id == version)).mappings().one()
