"""The database's schema history, for Alembic."""
