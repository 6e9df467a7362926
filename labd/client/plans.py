"""Reads a plan, and uploads the files that it names."""

import io
import os
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from labd.client.connection import PATIENT, Connection
from labd.client.file_discovery import (
    FileSelection,
    find_label_files,
    find_media_files,
    log_skipped_files,
    resolve_entry,
)
from labd.core.assets import is_stored
from labd.core.documents import read_document
from labd.core.errors import InvalidError, LabdError
from labd.core.plans import parse_plan

PlanSource = str | os.PathLike[str] | dict[str, Any]
EXTERNAL_DIRECTORY_DEPTH = 2
"""How many directory names are sent with an image that is outside the plan's directory."""


def body(value: object) -> bytes:
    """JSON, also of the paths, ranges and NumPy values that a notebook has to hand."""
    return to_json(value, fallback=lambda odd: odd.tolist() if hasattr(odd, "tolist") else list(odd))


def read(source: PlanSource) -> dict[str, Any]:
    if isinstance(source, dict):
        return read_document(body(source))
    try:
        return read_document(Path(source).read_bytes())
    except OSError as error:
        raise InvalidError(f"cannot read {source}: {error.strerror}") from None
    except LabdError as error:
        raise type(error)(f"{source}: {error}") from None


def prepare(connection: Connection, source: PlanSource) -> dict[str, Any]:
    """Paths in a plan file start from that file's folder."""
    folder, document = Path() if isinstance(source, dict) else Path(source).parent, read(source)
    parse_plan(document)  # A slip is found before anything is uploaded.
    uploader = _Uploader(connection, folder)
    if not isinstance(source, dict):
        uploader.used_paths.add(resolve_entry(Path(), str(source)))
    plan = parse_plan(document, uploader)
    log_skipped_files(uploader.skipped_paths - uploader.used_paths)
    return plan.model_dump(mode="json", exclude_unset=True)


@dataclass(frozen=True)
class _Uploader:
    connection: Connection
    folder: Path
    used_paths: set[Path] = field(default_factory=set)
    skipped_paths: set[Path] = field(default_factory=set)
    """What a directory or pattern of one field left out. Another field may use it, as `truth` does label files."""

    def file(self, entry: str) -> str:
        if is_stored(entry):
            return entry
        self.used_paths.add(resolve_entry(self.folder, entry))
        return upload(self.connection, self.folder / Path(entry).expanduser())

    def pictures(self, entries: list[str]) -> list[str]:
        items: list[str | Path] = []
        for entry in entries:
            items += [entry] if is_stored(entry) else self._record(find_media_files(self.folder, entry))
        return _uploaded(self.connection, list(dict.fromkeys(items)), resolve_entry(self.folder, "."))

    def labels(self, entries: list[str]) -> list[str]:
        return [self.upload_label_entry(entry) for entry in entries]

    def upload_label_entry(self, entry: str) -> str:
        """Upload a label file, or a directory as a zip of its label files."""
        directory = resolve_entry(self.folder, entry)
        if is_stored(entry) or not directory.is_dir():
            return self.file(entry)
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for file in self._record(find_label_files(directory)):
                # With no dates in it, the same labels are the same asset.
                member = zipfile.ZipInfo(file.relative_to(directory).as_posix())
                archive.writestr(member, file.read_bytes(), zipfile.ZIP_DEFLATED)
        return _send(self.connection, directory.name, packed.getvalue())

    def _record(self, selection: FileSelection) -> list[Path]:
        self.used_paths.update(selection.selected)
        self.skipped_paths.update(selection.skipped)
        return selection.selected


def upload(connection: Connection, path: Path, name: str | None = None, directory: str | None = None) -> str:
    try:
        with path.expanduser().open("rb") as file:
            return _send(connection, name or path.name, file, directory)
    except OSError as error:
        raise InvalidError(f"cannot read {path}: {error.strerror}") from None


def upload_labels(connection: Connection, path: Path) -> str:
    """Upload labels that no plan names."""
    uploader = _Uploader(connection, Path())
    asset = uploader.upload_label_entry(str(path.expanduser().absolute()))
    log_skipped_files(uploader.skipped_paths)
    return asset


def _send(connection: Connection, name: str, content: object, directory: str | None = None) -> str:
    params = {"name": name} | ({"directory": directory} if directory else {})
    return f"asset:{connection.json('POST', '/v1/assets', params=params, content=content, timeout=PATIENT)['id']}"


def _uploaded(connection: Connection, items: list[str | Path], plan_directory: Path) -> list[str]:
    paths = [item for item in items if isinstance(item, Path)]
    # Files of one name in different folders are told apart by their folders.
    shared = max(Counter(path.name for path in paths).values(), default=0) > 1
    top = os.path.commonpath(paths) if shared else ""

    def send(item: str | Path) -> str:
        if isinstance(item, str):
            return item
        name = item.relative_to(top).as_posix() if shared else item.name
        # The name alone would let val/1.jpg take the labels of train/1.jpg when only val/ is in the plan.
        if item.is_relative_to(plan_directory):
            directory_names = item.parent.relative_to(plan_directory).parts
        else:
            directory_names = item.parent.parts[1:][-max(EXTERNAL_DIRECTORY_DEPTH, name.count("/")) :]
        return upload(connection, item, name, "/".join(directory_names))

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(send, items))
