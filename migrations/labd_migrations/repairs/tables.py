"""The columns that the repairs use, as they are at migration 0002 and independent of later schemas."""

import sqlalchemy as sa

runs = sa.table(
    "runs",
    *map(sa.column, ("id", "kind", "state", "message", "steps_ok", "frames_ok")),
    sa.column("captured", sa.Boolean),
    sa.column("finished_at", sa.DateTime),
    *(sa.column(name, sa.JSON) for name in ("plan", "provenance", "factors")),
)
condition_values = sa.table(
    "condition_values",
    *map(sa.column, ("run_id", "condition", "name", "number", "text")),
    sa.column("manual", sa.Boolean),
)
steps = sa.table("steps", *map(sa.column, ("run_id", "step", "condition", "placement", "setup")))
trials = sa.table(
    "trials",
    *map(sa.column, ("id", "run_id", "step", "setup", "segment", "role", "status", "reason", "reference")),
    sa.column("started_at", sa.DateTime),
    sa.column("look", sa.JSON),
    sa.column("forgiven", sa.Boolean),
)
frames = sa.table("frames", *map(sa.column, ("id", "run_id", "trial_id")))
requests = sa.table(
    "requests",
    *map(sa.column, ("id", "run_id", "detector_id", "name", "halted", "scored", "failed")),
    sa.column("identity", sa.JSON),
    sa.column("provisional", sa.Boolean),
    sa.column("withdrawn", sa.Boolean),
)
scorings = sa.table("scorings", *map(sa.column, ("frame_id", "detector_id", "error")))
events = sa.table("events", *map(sa.column, ("id", "run", "kind", "message")), sa.column("at", sa.DateTime))
rigs = sa.table("rigs", sa.column("name"), sa.column("standing", sa.JSON))

IS_ON_RIG = runs.c.kind.in_(["physical", "calibration"])
IS_GOOD_TRIAL = sa.and_(trials.c.role == "measure", trials.c.status == "ok")
