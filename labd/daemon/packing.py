"""Finds the stored files and the detectors in a task's arguments, by pickling them."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from labd.core.scoring import Identity


@dataclass
class Needs:
    hashes: set[str] = field(default_factory=set)
    detectors: list[Identity] = field(default_factory=list)


def dumps(value: object, reduce: Callable[[object], Any]) -> bytes:
    """`reduce` sees each object but the plainest, and answers as `__reduce__` would, or with `NotImplemented`."""

    class Pickler(pickle.Pickler):
        def reducer_override(self, part: object) -> Any:
            return reduce(part)

    Pickler(packed := io.BytesIO()).dump(value)
    return packed.getvalue()


def survey(value: object, files: Path) -> tuple[bytes, Needs]:
    """The plain pickle, and what it needs."""
    needs = Needs()

    def note(part: object) -> Any:
        if is_stored(part, files):
            needs.hashes.add(part.name)  # type: ignore[attr-defined]
        elif isinstance(part, Identity):
            needs.detectors.append(part)
        return NotImplemented

    return dumps(value, note), needs


def is_stored(part: object, files: Path) -> bool:
    return isinstance(part, Path) and part.parts[:-2] == files.parts and len(part.name) == 64
