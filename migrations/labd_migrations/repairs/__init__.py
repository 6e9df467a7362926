"""The data changes of migration 0002."""
