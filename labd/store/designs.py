"""A run's conditions and steps."""

from collections.abc import Iterable

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.core.conditions import Condition, Design, Step
from labd.core.factors import Values
from labd.store.schema import condition_values, runs, steps


def save(db: Connection, run: int, design: Design) -> None:
    _save_conditions(db, run, enumerate(design.conditions))
    rows = [
        {"step": s.number, "condition": s.condition, "repeat": s.repeat, "placement": s.placement, "setup": s.setup}
        for s in design.steps
    ]
    db.execute(steps.insert().values(run_id=run), rows)


def load(db: Connection, run: int) -> Design:
    columns = (steps.c.step, steps.c.condition, steps.c.repeat, steps.c.placement, steps.c.setup)
    found = db.execute(sa.select(*columns).where(steps.c.run_id == run).order_by(steps.c.step)).all()
    return Design(conditions(db, run), [Step(*step) for step in found])


def conditions(db: Connection, run: int) -> list[Condition]:
    values: dict[int, Values] = {}
    manual: dict[int, set[str]] = {}
    c = condition_values.c
    query = sa.select(c.condition, c.name, c.number, c.text, c.manual).where(c.run_id == run)
    for index, name, number, text, by_hand in db.execute(query.order_by(c.condition, c.name)):
        values.setdefault(index, {})[name] = number if text is None else text
        if by_hand:
            manual.setdefault(index, set()).add(name)
    return [Condition(held, frozenset(manual.get(index, ()))) for index, held in values.items()]


def hold(db: Connection, run: int, values: Values, manual: bool) -> None:
    """Sets factors that are known only once the run has the rig, in all of its conditions."""
    c = condition_values.c
    count = db.execute(sa.select(sa.func.max(c.condition)).where(c.run_id == run)).scalar_one() + 1
    db.execute(condition_values.delete().where(c.run_id == run, c.name.in_(values)))
    _save_conditions(db, run, enumerate([Condition(values, frozenset(values if manual else ()))] * count))


def replace_manual_values(db: Connection, run_id: int, values: Values) -> None:
    """Replace every manual factor of the run with `values`, in all of its conditions."""
    c = condition_values.c
    removed = set(db.scalars(condition_values.delete().where(c.run_id == run_id, c.manual).returning(c.name)))
    factors = db.execute(sa.select(runs.c.factors).where(runs.c.id == run_id)).scalar_one()
    remaining = {name: has_words for name, has_words in factors.items() if name not in removed}
    db.execute(runs.update().where(runs.c.id == run_id).values(factors=remaining))
    hold(db, run_id, values, manual=True)


def complete(db: Connection, run: int, found: dict[int, Values]) -> None:
    """Sets factors that had to be computed, by the index of their condition."""
    c, names = condition_values.c, {name for values in found.values() for name in values}
    own = condition_values.delete().where(
        c.run_id == run, sa.or_(*(c.name == name for name in names)), c.condition == sa.bindparam("own")
    )
    db.execute(own, [{"own": index} for index in found])
    _save_conditions(db, run, ((index, Condition(values)) for index, values in found.items()))


def _save_conditions(db: Connection, run: int, saved: Iterable[tuple[int, Condition]]) -> None:
    rows = [
        {
            "condition": index,
            "name": name,
            "number": None if isinstance(value, str) else value,
            "text": value if isinstance(value, str) else None,
            "manual": name in condition.manual,
        }
        for index, condition in saved
        for name, value in condition.values.items()
    ]
    if rows:
        db.execute(condition_values.insert().values(run_id=run), rows)
        worded = db.execute(sa.select(runs.c.factors).where(runs.c.id == run)).scalar_one()
        for row in rows:
            worded[row["name"]] = worded.get(row["name"]) or row["text"] is not None
        db.execute(runs.update().where(runs.c.id == run).values(factors=worded))
