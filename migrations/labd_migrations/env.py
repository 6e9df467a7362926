"""Alembic's entry point. `labd.store.migrate` hands it an open transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
