"""Identifies the code that a process runs, so that daemons and workers can refuse a peer that runs other code."""

import hashlib
from importlib.metadata import version
from pathlib import Path


def compute_build_id(package_directory: Path) -> str:
    """Return the version and a hash of the source, since two checkouts can differ under one version number."""
    source_hash = hashlib.sha256()
    for path in sorted(package_directory.rglob("*.py")):
        source_hash.update(path.relative_to(package_directory).as_posix().encode())
        source_hash.update(path.read_bytes())
    return f"{version('labd')}+{source_hash.hexdigest()[:12]}"


BUILD_ID = compute_build_id(Path(__file__).parent.parent)
