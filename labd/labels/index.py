"""Matches images to their labels, or to their rows of factors, though each tool writes a path in another way."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from labd.core.errors import InvalidError

_VIDEO_SUFFIX = r"mp4|m4v|mov|avi|mkv|webm|mjpe?g|mpe?g|m2?ts|wmv|3gp"
_SUFFIX = re.compile(rf"\.(jpe?g|jpe|jfif|mpo|png|bmp|gif|tiff?|webp|hei[cf]|avif|jp2|j2k|p[bgpn]m|{_VIDEO_SUFFIX})$")
_UPLOAD_PREFIX = re.compile(r"^(?!20\d\d[01]\d[0-3]\d)[0-9a-f]{8}(-|__)")
"""What Label Studio puts before an uploaded file's name. A date looks much the same, and tells photos apart."""
_GENERIC_DIRECTORIES = {"", ".", "..", "images", "labels", "annotations", "data"}
_SPLIT_DIRECTORY = re.compile(r"(train|val|test)(ing|id|idation)?\d*")
# The upload prefix comes off one side only: two names that differ in it are two uploads.
_COMPARISONS = (
    ("path", "path"),
    ("name", "name"),
    ("stem", "stem"),
    ("unprefixed", "sanitized"),
    ("sanitized", "unprefixed"),
)
"""The spelling of a key and the spelling of an image that must be equal, in order of precedence."""


@dataclass(frozen=True)
class _ParsedPath:
    text: str
    directories: tuple[str, ...]
    """The directory names that can distinguish two files of one name."""
    spellings: dict[str, str]


class _DirectoryNames:
    """The directory names in a set of paths."""

    def __init__(self, paths: list[_ParsedPath]) -> None:
        self.names = {name for path in paths for name in path.directories}
        self.common_names = self.names.intersection(*(path.directories for path in paths))
        self.patterns = set(map(_get_name_pattern, self.names))
        self.is_qualified = any("/" in path.text for path in paths)
        """False for bare file names, which may come from any directory."""

    def list_distinctive_names(self, path: _ParsedPath) -> list[str]:
        return [name for name in path.directories if name not in self.common_names]


@dataclass(frozen=True)
class _Match:
    key: str
    rank: tuple[int, ...]
    """Greater for a closer match."""


class Index[T]:
    def __init__(self, entries: Mapping[str, T]) -> None:
        self._entries = entries
        paths = [_parse_path(key) for key in entries]
        self._directories = _DirectoryNames(paths)
        self._by_spelling: dict[tuple[str, str], list[_ParsedPath]] = defaultdict(list)
        # The directory "" holds the keys that name no directory of their own.
        self._by_directory: dict[tuple[str, str, str], list[_ParsedPath]] = defaultdict(list)
        for path in paths:
            for kind, text in path.spellings.items():
                self._by_spelling[kind, text].append(path)
                for directory in self._directories.list_distinctive_names(path) or [""]:
                    self._by_directory[kind, text, directory].append(path)

    def find(self, image: str) -> T | None:
        """Return the entry of a single image. For several, `match_keys` also compares the images with each other."""
        [key] = self.match_keys([image])
        return None if key is None else self._entries[key]

    def match_keys(self, images: Sequence[str]) -> list[str | None]:
        """Return the key of each of `images`. A key that fits several images goes to the closest alone."""
        paths = [_parse_path(image) for image in images]
        image_directories = _DirectoryNames(paths)
        candidate_cache: dict[Hashable, list[_ParsedPath]] = {}
        matches = [self._match_image(path, image_directories, candidate_cache) for path in paths]
        best_ranks: dict[str, tuple[int, ...]] = {}
        for match in filter(None, matches):
            best_ranks[match.key] = max(match.rank, best_ranks.get(match.key, match.rank))
        keys = [match.key if match and match.rank == best_ranks[match.key] else None for match in matches]
        owners: dict[str, _ParsedPath] = {}
        for key, path in zip(keys, paths, strict=True):
            if key is not None and not _differ_at_most_in_suffix(owners.setdefault(key, path), path):
                raise InvalidError(
                    f'"{key}" could belong to "{owners[key].text}" or "{path.text}"; '
                    "give each image its own entry, under the image's directory name"
                )
        return keys

    def describe_mismatch(self, image: str) -> str:
        """Return a clause that names a key with the file name of the unmatched `image`, or "" if there is none."""
        namesakes = self._by_spelling.get(("stem", _parse_path(image).spellings["stem"]))
        return f' ("{namesakes[0].text}" is for another image of that name)' if namesakes else ""

    def _match_image(
        self, image: _ParsedPath, image_directories: _DirectoryNames, candidate_cache: dict[Hashable, list[_ParsedPath]]
    ) -> _Match | None:
        if image.text in self._entries:
            return _Match(image.text, (1,))
        # Images that relate to the keys' directories in the same way have the same candidates.
        known_names = frozenset(self._directories.names.intersection(image.directories))
        patterns = self._directories.patterns.intersection(map(_get_name_pattern, set(image.directories) - known_names))
        for precedence, (key_kind, image_kind) in enumerate(_COMPARISONS):
            text = image.spellings.get(image_kind, "")
            if (key_kind, text) not in self._by_spelling:
                continue
            cache_key = (key_kind, text, known_names, frozenset(patterns))
            if cache_key not in candidate_cache:
                candidate_cache[cache_key] = [
                    candidate
                    for candidate in self._list_candidates(key_kind, text, image)
                    if not _is_in_other_directory(candidate, image, image_directories.names)
                ]
            matches = [
                _Match(candidate.text, (-precedence, *self._rank_directories(candidate, image, image_directories)))
                for candidate in candidate_cache[cache_key]
            ]
            if matches:
                best = max(matches, key=lambda match: match.rank)
                for match in matches:
                    if match.rank == best.rank and self._entries[match.key] != self._entries[best.key]:
                        raise InvalidError(
                            f'"{image.text}" could be "{best.key}" or "{match.key}", which differ; '
                            "rename one, or leave it out"
                        )
                return best
        return None

    def _rank_directories(self, key: _ParsedPath, image: _ParsedPath, image_directories: _DirectoryNames) -> list[int]:
        """Return how many directory names `key` shares with `image`, and whether both have the same relative path."""
        image_names = image_directories.list_distinctive_names(image)
        has_same_relative_path = self._directories.list_distinctive_names(key) == image_names
        shared_count = len(set(key.directories).intersection(image.directories))
        return [shared_count, image_directories.is_qualified and has_same_relative_path]

    def _list_candidates(self, kind: str, text: str, image: _ParsedPath) -> list[_ParsedPath]:
        """Return the keys with this spelling that are in every directory of `image` that any key names."""
        required_directories = self._directories.names.intersection(image.directories) - self._directories.common_names
        if not required_directories:
            return self._by_spelling.get((kind, text), [])
        shortest = min((self._by_directory.get((kind, text, name), []) for name in required_directories), key=len)
        candidates = [path for path in shortest if required_directories.issubset(path.directories)]
        return candidates or self._by_directory.get((kind, text, ""), [])


def is_video_name(path: str) -> bool:
    return bool(re.search(rf"\.({_VIDEO_SUFFIX})$", path, re.IGNORECASE))


def have_same_stem(first: str, second: str) -> bool:
    """Return whether two paths name the same image, apart from their directories and suffixes."""
    first_spellings = _parse_path(first).spellings
    second_spellings = _parse_path(second).spellings
    return any(first_spellings.get(left, "") == second_spellings.get(right) for left, right in _COMPARISONS)


def _parse_path(path: str) -> _ParsedPath:
    # Also evens out the kinds of space: a Mac's screenshot has a narrow one in its name, which nobody types.
    parts = unicodedata.normalize("NFKC", path).casefold().strip().replace("\\", "/").split("/")
    stem = _SUFFIX.sub("", parts[-1]).replace(" ", "_")
    spellings = {
        "path": "/".join(part for part in parts if part not in {"", "."}),
        "name": parts[-1],
        "stem": stem,
        "sanitized": _sanitize_name(stem),
    }
    if _UPLOAD_PREFIX.match(stem):
        spellings["unprefixed"] = _sanitize_name(re.split(r"[/\\]", unquote(_UPLOAD_PREFIX.sub("", stem)))[-1])
    directories = tuple(
        split[1] if (split := _SPLIT_DIRECTORY.fullmatch(name)) else name
        for name in (part.removesuffix(".zip") for part in parts[:-1])
        if name not in _GENERIC_DIRECTORIES
    )
    return _ParsedPath(path, directories, {kind: text for kind, text in spellings.items() if text or kind == "stem"})


def _sanitize_name(stem: str) -> str:
    """Return `stem` as Label Studio stores an upload: `a (1)` becomes `a_1`."""
    return re.sub(r"[^-\w.]", "", stem.casefold().replace(" ", "_"))


def _is_in_other_directory(key: _ParsedPath, image: _ParsedPath, image_directories: set[str]) -> bool:
    """Return whether `key` names another image's directory, or a sibling such as `day1` for `day2`."""
    key_only = set(key.directories) - set(image.directories)
    image_only = set(image.directories) - set(key.directories)
    are_siblings = not set(map(_get_name_pattern, key_only)).isdisjoint(map(_get_name_pattern, image_only))
    return are_siblings or not key_only.isdisjoint(image_directories)


def _get_name_pattern(directory: str) -> str:
    return "train" if _SPLIT_DIRECTORY.fullmatch(directory) else re.sub(r"\d+", "0", directory)


def _differ_at_most_in_suffix(first: _ParsedPath, second: _ParsedPath) -> bool:
    return _SUFFIX.sub("", first.spellings["path"]) == _SUFFIX.sub("", second.spellings["path"])
