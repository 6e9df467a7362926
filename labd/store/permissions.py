"""File permissions that restrict the store to the daemon's user."""

import glob
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labd.core import places

GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO


@contextmanager
def use_private_umask() -> Iterator[None]:
    """Create every file of this process and its children without group or other permissions."""
    previous_umask = os.umask(GROUP_AND_OTHERS)
    try:
        yield
    finally:
        os.umask(previous_umask)


def restrict_store(data_directory: Path, sqlite_file: Path | None) -> list[OSError]:
    """Remove group and other permissions from an existing store, and return an error for each path that keeps them.

    Frames are protected by their directory, so the time does not depend on their number.
    """
    paths = [data_directory, data_directory / places.FILES]
    if sqlite_file:
        # SQLite keeps its log beside the target of a symbolic link, and a migration saves its copy beside the link.
        for file in (sqlite_file, sqlite_file.resolve()):
            for suffix in ("", "-wal", "-shm", ".format-*.bak"):
                paths.extend(file.parent.glob(glob.escape(file.name) + suffix))
    errors = []
    for path in dict.fromkeys(paths):
        try:
            if path.exists() and path.stat().st_mode & GROUP_AND_OTHERS:
                path.chmod(stat.S_IMODE(path.stat().st_mode) & ~GROUP_AND_OTHERS)
        except OSError as error:
            errors.append(error)
    return errors
