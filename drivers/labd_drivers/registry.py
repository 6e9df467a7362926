"""Finds drivers by name, in this package and in any other that declares an entry point in `labd.GROUP`."""

from importlib.metadata import entry_points
from typing import Any, Literal

Group = Literal["lights", "sensors", "cameras"]


def driver(group: Group, name: str) -> type[Any]:
    """The class of a driver, built as `cls(name, cls.Settings(...))`. Raises `KeyError` for an unknown name."""
    found: type[Any] = entry_points(group=f"labd.{group}")[name].load()
    return found


def names(group: Group) -> list[str]:
    return sorted(entry_points(group=f"labd.{group}").names)
