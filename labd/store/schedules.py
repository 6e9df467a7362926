"""Plans that are submitted again and again."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.core.errors import NotFoundError
from labd.core.schedules import Schedule
from labd.store.schema import schedules


def create(db: Connection, /, **fields: Any) -> Schedule:
    return Schedule(**db.execute(schedules.insert().values(fields).returning(schedules)).mappings().one())


def listing(db: Connection, rig: str) -> list[Schedule]:
    query = sa.select(schedules).where(schedules.c.rig == rig).order_by(schedules.c.id)
    return [Schedule(**row) for row in db.execute(query).mappings()]


def advance(db: Connection, schedule: int, next_at: datetime) -> None:
    db.execute(schedules.update().where(schedules.c.id == schedule).values(next_at=next_at))


def delete(db: Connection, schedule: int) -> None:
    if not db.execute(schedules.delete().where(schedules.c.id == schedule)).rowcount:
        raise NotFoundError(f"there is no schedule {schedule}")
