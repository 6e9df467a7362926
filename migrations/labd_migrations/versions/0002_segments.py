"""Adds segments, withdrawn scoring requests and backup leases, and repairs wrong results of format 1."""

import sqlalchemy as sa
from alembic import op

from labd_migrations.repairs import detectors, factors, segments, trials

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("trials", sa.Column("segment", sa.Integer(), nullable=True))
    op.add_column("requests", sa.Column("provisional", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("requests", sa.Column("withdrawn", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_table(
        "backup_leases",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("renewed_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_backup_leases")),
    )

    connection = op.get_bind()
    factors.rename_reserved_factors(connection)
    detectors.restore_runs_with_cancelled_rescore(connection)
    detectors.correct_counterpart_names(connection)
    trials.supersede_unchecked_trials(connection)
    segments.assign_physical_segments(connection)
    segments.assign_counterpart_segments(connection)
