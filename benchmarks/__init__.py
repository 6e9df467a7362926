"""Benchmarks and soaks. Each is a command, run from the repository's root: `python -m benchmarks.NAME`."""
