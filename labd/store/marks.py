"""A set of hashes that outlives a crash: an empty file for each, in a folder of its own."""

import threading
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path


class Marks:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._since: dict[str, float] = {}
        self._lock = threading.Lock()

    def load(self) -> None:
        self.folder.mkdir(exist_ok=True)
        self._since = dict.fromkeys((path.name for path in self.folder.iterdir()), time.monotonic())

    def __contains__(self, sha256: str) -> bool:
        return sha256 in self._since

    def __len__(self) -> int:
        return len(self._since)

    def oldest(self, count: int | None = None) -> list[str]:
        with self._lock:
            return list(islice(self._since, count))

    def age_s(self, sha256: str) -> float:
        """Since it was last added, or loaded."""
        return time.monotonic() - self._since[sha256]

    def add(self, hashes: Iterable[str]) -> None:
        for sha256 in hashes:
            with self._lock:
                (self.folder / sha256).touch()
                self._since[sha256] = time.monotonic()

    def remove(self, hashes: Iterable[str]) -> None:
        for sha256 in hashes:
            with self._lock:
                if self._since.pop(sha256, None) is not None:
                    (self.folder / sha256).unlink(missing_ok=True)
