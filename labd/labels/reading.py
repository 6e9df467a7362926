"""Label files of any known format, told apart by what is in them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from defusedxml import DefusedXmlException, ElementTree

from labd.core.errors import InvalidError
from labd.labels.archive import is_label_file, unpack
from labd.labels.coco import read_coco
from labd.labels.cvat import read_cvat
from labd.labels.index import Index, have_same_stem
from labd.labels.label_studio import read_label_studio
from labd.labels.labelled import Labelled
from labd.labels.labelme import read_labelme
from labd.labels.text import about, decode, printable
from labd.labels.voc import read_voc
from labd.labels.yolo import read_yolo

__all__ = ["Index", "LabelSet", "Labelled", "read_labels", "unpack"]


class LabelSet(dict[str, Labelled]):
    """Labels by the path of their image, which starts with the label file's directory."""

    def __init__(self) -> None:
        super().__init__()
        self.skipped_paths: list[str] = []


def read_labels(files: Mapping[str, bytes]) -> LabelSet:
    label_set = LabelSet()
    # Otherwise a file outside every directory would match exactly, and hide a conflict with the files inside one.
    default_directory = "labels/" if any("/" in path for path in files) else ""
    for path, images in _read_files(files):
        if not images:
            label_set.skipped_paths.append(path)
        directory = get_directory_prefix(path) or default_directory
        for image, labelled in images:
            earlier = label_set.setdefault(printable(directory + image, path), replace(labelled, path=path))
            if earlier != labelled:
                raise InvalidError(f'{earlier.path} and {path} give different labels for "{image[:200]}"; keep one')
    if not label_set:
        raise InvalidError(
            f"{', '.join(list(files)[:3]) or 'the upload'}: no labelled image was found; export as COCO, YOLO, "
            "Pascal VOC, CVAT for images, LabelMe or Label Studio's JSON (not JSON-MIN)"
        )
    if not any(labelled.boxes for labelled in label_set.values()):
        for labelled in label_set.values():
            for note in labelled.notes:
                raise InvalidError(f"{labelled.path}: no shape gives a box. {note.description}: {note.location}")
    return label_set


def get_directory_prefix(path: str) -> str:
    """Return `path` up to and including its last slash."""
    return path[: path.rfind("/") + 1]


def _read_files(files: Mapping[str, bytes]) -> Iterator[tuple[str, list[tuple[str, Labelled]]]]:
    """Yield each file's path, with the name and the labels of each image in it."""
    plain = {}
    for typed, data in files.items():
        path = typed.replace("\\", "/")
        if len(files) > 1 and not is_label_file(path):
            yield path, []
            continue
        with about(path):
            # Before decoding, since XML may declare an encoding of its own.
            start = data[:4096].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1]
            if path.lower().endswith((".yaml", ".yml")):
                plain[path] = data
            elif start == b"<":
                yield path, list(_from_xml(data, path))
            elif start in {b"{", b"["} or path.lower().endswith(".json"):
                yield path, list(_from_json(data, path))
            elif path.lower().endswith(".xml"):
                raise InvalidError("this is not XML; export it again")
            else:
                plain[path] = data
    for path, labelled in read_yolo(plain):
        yield path, [(PurePosixPath(path).stem, labelled)] if labelled else []


def _choose_image_name(path: str, stated_image: str, labelled: Labelled) -> tuple[str, Labelled]:
    """Name a single-image file after itself if it states another image, since renaming leaves that name stale."""
    stem = PurePosixPath(path).stem
    if stated_image and have_same_stem(stem, stated_image):
        return stated_image, labelled
    return stem, replace(labelled, stated_image=printable(stated_image, "the image name") or None)


def _from_json(data: bytes, path: str) -> Iterable[tuple[str, Labelled]]:
    try:
        document = json.loads(decode(data))
    except json.JSONDecodeError as error:
        raise InvalidError(f"line {error.lineno}: this is not valid JSON ({error.msg}); export it again") from None
    except RecursionError:
        raise InvalidError("this JSON is nested too deeply to be labels; export it again") from None
    match document:
        case {"images": _, "annotations": _}:
            return read_coco(document)
        case {"shapes": _}:
            return [_choose_image_name(path, *read_labelme(document))]
        case [{"data": _}, *_]:
            return read_label_studio(document)
        case {"data": _, "annotations": _}:
            return read_label_studio([document])
    return []


def _from_xml(data: bytes, path: str) -> Iterable[tuple[str, Labelled]]:
    try:
        root = ElementTree.fromstring(data.lstrip())
    except DefusedXmlException:
        raise InvalidError("this XML declares entities, which are not expanded; delete its DOCTYPE") from None
    except (ElementTree.ParseError, LookupError) as error:
        raise InvalidError(f"this is not valid XML ({error}); export it again, as UTF-8") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag == "annotation":
        return [_choose_image_name(path, *read_voc(root))]
    return read_cvat(root) if root.tag == "annotations" else []
