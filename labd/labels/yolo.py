"""YOLO's text files, one to an image, and the file that names their classes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import BeforeValidator

from labd.core.documents import read_document
from labd.core.errors import InvalidError
from labd.core.schema import stringify_boolean, validate
from labd.labels.labelled import Fields, LabelBuilder, Labelled
from labd.labels.text import about, decode

_NAME_LISTS = {"classes.txt", "labels.txt", "classes.names.txt"}
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_DOTA_HEADERS = ("imagesource:", "gsd:")
_DOTA_COORDINATE_COUNT = 8
_SLACK = 0.5
"""Some tools let a box run over the image's edge, but not by half the image."""


class _Yaml(Fields):
    names: dict[int, Annotated[str, BeforeValidator(stringify_boolean)]]


@dataclass(frozen=True)
class _Classes:
    names: dict[int, str]
    keypoints: bool = False


def read_yolo(files: Mapping[str, bytes]) -> Iterator[tuple[str, Labelled | None]]:
    """Yield each label file with its labels, and with None each file that has neither rows nor class names."""
    lists: dict[PurePosixPath, _Classes] = {}
    rows: dict[PurePosixPath, dict[int, list[str]]] = {}
    for name, data in files.items():
        path = PurePosixPath(name)
        with about(name):
            text = decode(data)
            if path.suffix.lower() in {".yaml", ".yml"}:
                if "names" in text and (classes := _from_yaml(data)):
                    lists[path] = classes
            else:
                lines = text.rstrip().splitlines()
                words_by_line = _split_rows(lines)
                is_name_list = path.suffix.lower() in {".names", ".labels"} or path.name.lower() in _NAME_LISTS
                if is_name_list and not all(map(_is_row, lines)):
                    lists[path] = _from_lines(lines)
                elif not words_by_line or any(map(_is_row, lines)):
                    rows[path] = words_by_line
        if path not in lists and path not in rows:
            yield name, None
    if not lists and not any(rows.values()):
        yield from ((str(path), None) for path in rows)
        return
    find_classes = cache(partial(_nearest, lists))
    for path, words_by_line in rows.items():
        builder = LabelBuilder()
        is_dota = any(map(_is_dota_row, words_by_line.values()))
        with about(str(path)):
            for line_number, words in words_by_line.items():
                if is_dota:
                    _add_dota_row(builder, words, f"line {line_number}")
                else:
                    _add_yolo_row(builder, words, find_classes(path.parent), f"line {line_number}")
        yield str(path), replace(builder.build_labels(), relative=not is_dota, is_yolo=True)


def _split_rows(lines: list[str]) -> dict[int, list[str]]:
    """Return the words of each line that is neither empty, a comment nor a DOTA header, by line number."""
    words_by_line = {number: line.partition("#")[0].split() for number, line in enumerate(lines, 1)}
    return {
        number: words for number, words in words_by_line.items() if words and not words[0].startswith(_DOTA_HEADERS)
    }


def _is_row(line: str) -> bool:
    """Loosely, so that a spoilt file is refused rather than skipped."""
    words = re.split(r"[\s,;]+", line.strip())
    numbers = sum(bool(_NUMBER.fullmatch(word)) for word in words)
    return numbers >= 2 and numbers > len(words) / 2


def _from_yaml(data: bytes) -> _Classes | None:
    document = read_document(data)
    if "names" not in document:
        return None
    names = document["names"]
    numbered = dict(enumerate(names)) if isinstance(names, list) else names
    return _Classes(validate(_Yaml, {"names": numbered}).names, "kpt_shape" in document)


def _from_lines(lines: list[str]) -> _Classes:
    names = [line.strip() for line in lines]
    if "" in names:
        raise InvalidError(f"line {names.index('') + 1} is empty, which would shift the classes after it; delete it")
    return _Classes(dict(enumerate(names)))


def _nearest(lists: dict[PurePosixPath, _Classes], directory: PurePosixPath) -> _Classes:
    if not lists:
        raise InvalidError(
            "YOLO files give classes by number only; add the classes.txt (one name to a line, starting with class 0), "
            "obj.names or data.yaml that they were made with"
        )
    for folder in [directory, *directory.parents, None]:
        beside = [other for other in lists if other.parent == folder]
        if near := beside or [other for other in lists if folder is None or folder in other.parents]:
            break
    if rival := next((other for other in near if lists[other].names != lists[near[0]].names), None):
        raise InvalidError(f"{near[0]} and {rival} list different classes; keep the right one")
    return max((lists[other] for other in near), key=lambda classes: classes.keypoints)


def _is_dota_row(words: list[str]) -> bool:
    """Return whether a row is four corners in pixels and a class name, as in DOTA and YOLOv5's oriented boxes."""
    is_numeric = [bool(_NUMBER.fullmatch(word)) for word in words[: _DOTA_COORDINATE_COUNT + 1]]
    return is_numeric == [True] * _DOTA_COORDINATE_COUNT + [False]


def _add_dota_row(builder: LabelBuilder, words: list[str], location: str) -> None:
    coordinates = words[:_DOTA_COORDINATE_COUNT]
    name_words = words[_DOTA_COORDINATE_COUNT:]
    if not name_words or not all(map(_NUMBER.fullmatch, coordinates)):
        raise InvalidError(f'{location}: this file has oriented boxes, so a row is "x1 y1 ... x4 y4 class difficult"')
    difficulty = name_words.pop() if len(name_words) > 1 and name_words[-1] in {"0", "1", "2"} else "0"
    numbers = [float(word.replace(",", ".")) for word in coordinates]
    points = list(zip(numbers[::2], numbers[1::2], strict=True))
    if max(numbers) <= 1 + _SLACK and any(number % 1 for number in numbers):
        raise InvalidError(f"{location}: the corners of an oriented box with a class name must be in pixels")
    builder.add_box(" ".join(name_words), points, location, crowd=difficulty != "0")


def _add_yolo_row(builder: LabelBuilder, words: list[str], classes: _Classes, where: str) -> None:
    if odd := next((word for word in words if not _NUMBER.fullmatch(word)), None):
        raise InvalidError(f'{where}: "{odd[:100]}" is not a number; a row is "class x y width height", with spaces')
    code, *numbers = (float(word.replace(",", ".")) for word in words)
    if code not in classes.names:
        raise InvalidError(
            f"{where}: class {code:g} is not among the {len(classes.names)} names, counted from 0; add it"
        )
    numbers = numbers[:4] if classes.keypoints else numbers
    if len(numbers) > 4 and len(numbers) % 2 and words[-1].isdigit():
        builder.add_note("Rows whose last integer is read as a track id and ignored", where)
        numbers.pop()
    if len(numbers) < 4 or len(numbers) % 2:
        raise InvalidError(
            f"{where}: {len(words)} numbers are neither a box (5) nor a polygon (7, 9, ...); "
            "a row may end in an integer track id but not in a confidence, so save labels rather than predictions"
        )
    if outside := [number for number in numbers if not -_SLACK <= number <= 1 + _SLACK]:
        raise InvalidError(f"{where}: {outside[0]:g} is not from 0 to 1; divide pixels by the image's width or height")
    points = list(zip(numbers[::2], numbers[1::2], strict=True))
    if len(points) == 2:
        x, y, width, height = numbers
        points = [(x - width / 2, y - height / 2), (x + width / 2, y + height / 2)]
    builder.add_box(classes.names[int(code)], points, where)
