"""Assigns labels and factors to the images of a run, and describes everything that was left out or repaired."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from labd.core.errors import InvalidError
from labd.core.factors import Values
from labd.labels.index import Index, is_video_name
from labd.labels.labelled import Labelled, LabelNote
from labd.labels.reading import LabelSet, get_directory_prefix


@dataclass(frozen=True)
class Assignment:
    labels: list[Labelled | None]
    """One for each image; None where no label file covers it."""
    notes: list[str]


def assign_labels(label_set: LabelSet, images: Sequence[str]) -> Assignment:
    """Return the labels of each of `images`. Raise InvalidError if none of them has labels."""
    index = Index(label_set)
    keys = _add_matches_by_stated_name(label_set, images, index.match_keys(images))
    if not any(keys):
        key, labelled = next(iter(label_set.items()))
        example = f'"{labelled.stated_image}" in {labelled.path}' if labelled.stated_image else f'"{key}"'
        raise InvalidError(
            f'none of the files is labelled; the labels must name them, as in "{images[0]}"'
            + (index.describe_mismatch(images[0]) or f", but the first that they name is {example}")
        )
    labels = [None if key is None else label_set[key] for key in keys]
    notes = [
        LabelNote("Images whose label file has one name and states another", _describe_pairing(image, key, label_set))
        for image, key in zip(images, keys, strict=True)
        if key is not None and label_set[key].stated_image
    ]
    used = {id(labelled) for labelled in labels}
    notes += [
        LabelNote("Labelled images that are assigned to none of the files", f'"{key}"')
        for key, labelled in label_set.items()
        if id(labelled) not in used
    ]
    return Assignment(labels, describe_labels(label_set, filter(None, labels)) + summarize_notes(notes))


def assign_media_labels(label_set: LabelSet, files: Sequence[str]) -> Assignment:
    """As `assign_labels`, with YOLO's convention that an image with no label file is a background."""
    assignment = assign_labels(label_set, files)
    is_yolo = all(labelled.is_yolo for labelled in assignment.labels if labelled)
    index = Index(label_set)
    skipped_files = Index({path[:-4]: path for path in label_set.skipped_paths if path.lower().endswith(".txt")})
    labels = list(assignment.labels)
    notes = []
    for file_index, file in enumerate(files):
        if labels[file_index]:
            continue
        description = "Files with no labels, so no objects and no mAP"
        if is_yolo and not is_video_name(file):
            if path := skipped_files.find(file):
                raise InvalidError(f'{path} is named after "{file}" but has no row "class x y width height"; fix it')
            labels[file_index] = Labelled([])
            description = "Images with no YOLO label file, which count as backgrounds with no objects"
        notes.append(LabelNote(description, f'"{file}"{index.describe_mismatch(file)}'))
    return Assignment(labels, summarize_notes(notes) + assignment.notes)


def assign_factors(sheet: Mapping[str, Values], files: Sequence[str]) -> tuple[list[Values], list[str]]:
    """Return the row of `sheet` for each of `files`, and a note if some rows are unused."""
    index = Index(sheet)
    keys = index.match_keys(files)
    if missing := [file for file, key in zip(files, keys, strict=True) if key is None]:
        raise InvalidError(
            f'{len(missing)} files have no row, the first "{missing[0]}"{index.describe_mismatch(missing[0])}; '
            "add one for each"
        )
    used_keys = set(keys)
    description = "Rows of factors that are assigned to none of the files"
    notes = summarize_notes(LabelNote(description, f'"{key}"') for key in sheet if key not in used_keys)
    return [sheet[key] for key in keys if key is not None], notes


def describe_labels(label_set: LabelSet, labels: Iterable[Labelled]) -> list[str]:
    """Return the notes on `labels`, which are the part of `label_set` that is used, and on its skipped files."""
    notes = [
        LabelNote(note.description, f"{labelled.path}: {note.location}")
        for labelled in labels
        for note in labelled.notes
    ]
    notes += [LabelNote("Files skipped because they hold no labels", path) for path in label_set.skipped_paths]
    return summarize_notes(notes)


def summarize_notes(notes: Iterable[LabelNote]) -> list[str]:
    """Return one sentence for each description, with its count and its first location."""
    locations: dict[str, list[str]] = defaultdict(list)
    for note in notes:
        locations[note.description].append(note.location)
    return [f"{description}: {len(found)}; the first is {found[0][:500]}." for description, found in locations.items()]


def _add_matches_by_stated_name(label_set: LabelSet, images: Sequence[str], keys: list[str | None]) -> list[str | None]:
    """Match the rest of `images` by the names inside VOC and LabelMe files, unless one such name is known as stale."""
    if any(key is not None and label_set[key].stated_image for key in keys):
        return keys
    claimants: dict[str, list[str]] = defaultdict(list)
    for key, labelled in label_set.items():
        if labelled.stated_image:
            claimants[get_directory_prefix(key) + labelled.stated_image].append(key)
    if not claimants:
        return keys
    keys = list(keys)
    for index, stated_key in enumerate(Index(claimants).match_keys(images)):
        if keys[index] is None and stated_key is not None:
            keys[index], *other_keys = claimants[stated_key]
            if other_keys:
                first, second = (label_set[key].path for key in claimants[stated_key][:2])
                raise InvalidError(f'{first} and {second} both state "{images[index]}"; name each after its image')
    return keys


def _describe_pairing(image: str, key: str, label_set: LabelSet) -> str:
    return f'"{image}", which takes {label_set[key].path}, where the stated name is "{label_set[key].stated_image}"'
