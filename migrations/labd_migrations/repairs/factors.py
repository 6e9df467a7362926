"""Renames stored factors whose names have become columns of the result tables."""

from typing import Any

import sqlalchemy as sa

from labd_migrations.repairs.tables import condition_values, rigs, runs

NEW_COLUMNS = frozenset({"segment", "ap50", "ap", "control_ci_low", "control_ci_high"})
SUFFIX = "_factor"


def rename_reserved_factors(connection: sa.Connection) -> None:
    for run in connection.execute(sa.select(runs.c.id, runs.c.factors)).all():
        for name in NEW_COLUMNS & run.factors.keys():
            update = condition_values.update().where(condition_values.c.run_id == run.id)
            connection.execute(update.where(condition_values.c.name == name).values(name=name + SUFFIX))
        if NEW_COLUMNS & run.factors.keys():
            connection.execute(runs.update().where(runs.c.id == run.id).values(factors=_rename_keys(run.factors)))
    for rig in connection.execute(sa.select(rigs)).all():
        connection.execute(rigs.update().where(rigs.c.name == rig.name).values(standing=_rename_setup(rig.standing)))


def _rename_setup(standing: dict[str, Any]) -> dict[str, Any]:
    asked = standing["asked"] and _rename_setup(standing["asked"])
    return standing | {"values": _rename_keys(standing["values"]), "asked": asked}


def _rename_keys(values: dict[str, Any]) -> dict[str, Any]:
    return {name + SUFFIX if name in NEW_COLUMNS else name: value for name, value in values.items()}
