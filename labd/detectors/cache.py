"""Results that are slow to make, kept on disk for every thread and process."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

_LIBRARIES = ("openvino", "timm", "torch", "transformers", "ultralytics")
_CLOCK_TICK_NS = 20_000_000

FORMAT = 2
"""Raise it when the code changes what a description or a converted network holds."""


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@cache
def versions() -> str:
    """Part of the key of whatever the libraries computed."""
    return digest(FORMAT, *map(version, _LIBRARIES))


def kept_folder(folder: Path, fill: Callable[[Path], object]) -> Path:
    """`folder`, which appears whole or not at all. Of all who ask for it at once, one fills it."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            if not folder.exists():
                _fill(folder, fill)
    return folder


def _fill(folder: Path, fill: Callable[[Path], object]) -> None:
    draft = folder.with_name(f".{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)  # Left by a process that was killed.
    draft.mkdir()
    try:
        fill(draft)
        # After a power cut, unsynced weights could read back as zeros and still run.
        for file in filter(Path.is_file, draft.iterdir()):
            with file.open("rb") as stream:
                os.fsync(stream.fileno())
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def kept_value(cache: Path, key: object, compute: Callable[[], object]) -> Any:
    """What `compute` returned, as JSON, the first time that anyone asked for `key`."""
    folder = kept_folder(
        cache / "values" / digest(key), lambda draft: (draft / "value.json").write_text(json.dumps(compute()))
    )
    return json.loads((folder / "value.json").read_text())


def sha256(file: Path, cache: Path) -> str:
    """Read again only when the file's change time has moved, which no ordinary write can avoid."""

    def compute() -> str:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    status = file.stat()
    if abs(time.time_ns() - status.st_ctime_ns) < _CLOCK_TICK_NS:
        time.sleep(_CLOCK_TICK_NS / 1e9)  # A second write within the same tick would leave the same time.
    stamp = (str(file.absolute()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return str(kept_value(cache, stamp, compute))
