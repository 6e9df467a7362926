"""The layout of a backup directory, which the client writes and `labd restore` reads."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from labd.core.errors import InvalidError

MODEL_MANIFEST = "models.json"
"""It maps the name of each file of the models directory to the SHA-256 under which the backup stores it."""
MODEL_SUFFIXES = frozenset({".pt", ".onnx", ".torchscript", ".weights", ".cfg", ".names", ".sha256"})
ModelName = Annotated[str, Field(pattern=r"^[^/\x00]+\.[a-z0-9]+$")]
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


def read_model_manifest(backup_directory: Path) -> dict[str, str]:
    """Return the SHA-256 of each model file by its name. A backup without a manifest has no model files."""
    path = backup_directory / MODEL_MANIFEST
    if not path.exists():
        return {}
    try:
        return TypeAdapter(dict[ModelName, Sha256]).validate_json(path.read_bytes())
    except ValidationError:
        raise InvalidError(f"{path} is corrupt, so the names of the backup's model files are unknown") from None
