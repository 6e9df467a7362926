"""Expands the directories and patterns that a plan names, and reports every file that is left out."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from labd.core.errors import InvalidError, nearest
from labd.labels.archive import is_label_file

_SUFFIXES_BY_KIND = {
    "image": "jpg jpeg jpe jfif jif pjpeg mpo png apng webp avif tif tiff btf bmp dib gif jp2 j2k jpf jpx",
    "video": "mp4 m4v mov qt 3gp 3g2 avi mkv webm",
    "unsupported image": "heic heif hif jxl exr hdr pbm pgm ppm pnm pfm tga",
    "camera raw": "dng cr2 cr3 crw nef nrw arw srf sr2 raf orf rw2 rwl pef srw 3fr iiq x3f raw",
    "unsupported video": "mpg mpeg ts mts m2ts wmv asf flv ogv mxf mjpg mjpeg h264 h265 hevc y4m",
}
MEDIA_SUFFIXES = frozenset(f".{suffix}" for suffixes in _SUFFIXES_BY_KIND.values() for suffix in suffixes.split())
"""Unsupported formats are uploaded too, so that the run itself records why each such file has no result."""
MAX_LISTED_PATHS = 5

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileSelection:
    selected: list[Path]
    skipped: list[Path]


def resolve_entry(base_directory: Path, entry: str) -> Path:
    """Return the absolute path of `entry`. Symbolic links keep their own names."""
    return Path(os.path.abspath(base_directory / Path(entry).expanduser()))  # noqa: PTH100 - resolve() renames links


def find_media_files(base_directory: Path, entry: str) -> FileSelection:
    """Select the file `entry`, the images and videos under that directory, or those that match that pattern."""
    path = resolve_entry(base_directory, entry)
    if path.is_file():
        return FileSelection([path], [])
    matches = _list_files(path) if path.is_dir() else Path(path.anchor).glob(str(path.relative_to(path.anchor)))
    selection = FileSelection([], [])
    for match in sorted(matches):
        (selection.selected if _is_media_file(match) else selection.skipped).append(match)
    if not selection.selected:
        sibling_names = [sibling.name for sibling in path.parent.glob("*")][:200]
        hint = "" if path.is_dir() or "*" in entry else f": {nearest(path.name, sibling_names)}"
        raise InvalidError(f"there is no picture or video at {path}{hint}")
    return selection


def find_label_files(directory: Path) -> FileSelection:
    """Select the label files under `directory`. The images that exports keep beside them do not count as skipped."""
    selection = FileSelection([], [])
    for file in sorted(_list_files(directory)):
        if is_label_file(file.name):
            selection.selected.append(file)
        elif not _is_media_file(file):
            selection.skipped.append(file)
    return selection


def log_skipped_files(paths: Collection[Path]) -> None:
    """Log a warning for each type of skipped file. Without a logging configuration it is printed to stderr."""
    paths_by_type = defaultdict(list)
    for path in sorted(paths):
        paths_by_type[_describe_type(path)].append(str(path))
    for file_type, names in paths_by_type.items():
        remainder = f" and {len(names) - MAX_LISTED_PATHS} more" if len(names) > MAX_LISTED_PATHS else ""
        listing = ", ".join(names[:MAX_LISTED_PATHS]) + remainder
        _logger.warning("Skipped %s (%s); to use one, name it in the plan.", listing, file_type)


def _describe_type(path: Path) -> str:
    if path.is_dir():
        return "a pattern does not descend into a directory"
    if path.name.startswith("."):
        return "hidden"
    return f"{path.suffix.lower()} is not an extension that this field takes" if path.suffix else "no extension"


def _is_media_file(path: Path) -> bool:
    return path.suffix.lower() in MEDIA_SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def _list_files(directory: Path, ancestors: frozenset[Path] = frozenset()) -> list[Path]:
    """List recursively. Unlike `rglob`, this follows symbolic links and fails on a directory that cannot be read."""
    real_directory = directory.resolve()
    if real_directory in ancestors:
        return []  # The link is a cycle, so its files are already listed.
    try:
        children = list(directory.iterdir())
    except OSError as error:
        raise InvalidError(f"cannot read {directory}: {error.strerror}") from None
    files = []
    for child in children:
        files += _list_files(child, ancestors | {real_directory}) if child.is_dir() else [child]
    return files
