"""The record: SQL tables, and the files that they name. Functions here take an open transaction."""
