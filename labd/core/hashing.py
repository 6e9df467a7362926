"""The hash by which stored files and backed-up files are named."""

import hashlib
from pathlib import Path


def hash_file(path: Path) -> str | None:
    """Return the SHA-256 of the file at `path`, or None if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
