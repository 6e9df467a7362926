"""The files of the models directory in a backup. The API only reads them; a restore writes them locally."""

import shutil
from pathlib import Path

from labd.core import places
from labd.core.backups import MODEL_SUFFIXES, read_model_manifest
from labd.core.errors import InvalidError, LabdError
from labd.core.hashing import hash_file


def list_model_files(models_directory: Path) -> dict[str, Path]:
    """Return the files that detectors read, by name. The directory may also contain files that are not labd's."""
    return {
        path.name: path
        for path in sorted(models_directory.glob("*"))
        if path.suffix in MODEL_SUFFIXES and path.is_file()
    }


def hash_model_files(models_directory: Path) -> dict[str, str]:
    hashes = {}
    for name, path in list_model_files(models_directory).items():
        sha256 = hash_file(path)
        if sha256 is None:
            raise LabdError(f"the daemon cannot read the model file {path}; check its permissions")
        hashes[name] = sha256
    return hashes


def restore_model_files(backup_directory: Path, models_directory: Path) -> list[str]:
    """Copy the model files that `models_directory` lacks. Return a message for each that was not restored."""
    try:
        manifest = read_model_manifest(backup_directory)
    except InvalidError as error:
        return [str(error)]
    problems = []
    for name, sha256 in manifest.items():
        source = places.file_path(backup_directory / places.FILES, sha256)
        target = models_directory / name
        if target.exists():
            if hash_file(target) != sha256:
                problems.append(f"{target} differs from the backup's {source}, and was not replaced")
        elif hash_file(source) != sha256:
            problems.append(f"{source}, the model file {name}, is missing or corrupt")
        else:
            try:
                models_directory.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target.with_name(f".{name}.part")).replace(target)
            except OSError as error:
                problems.append(f"{source} cannot be copied to {target}: {error.strerror}")
    return problems
