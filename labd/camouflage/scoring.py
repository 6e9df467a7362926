"""Scores a photosim run's frames with any detector: its boxes before NMS, then those on the figure, then its NMS."""

from functools import lru_cache
from itertools import groupby
from threading import Lock
from typing import cast

import numpy as np
import torch

from labd.camouflage.frames import fill_of, get_background, place_of
from labd.camouflage.hits import on_figure
from labd.camouflage.windows import Backdrop
from labd.core.scoring import BOX_FIELDS, Folders, Identity, Scored, ScoreTask, Scoring, Source
from labd.detectors import darknet, families, loaded
from labd.detectors.darknet_network import DarknetNetwork
from labd.detectors.interface import Boxes
from labd.detectors.nms import suppress
from labd.detectors.pipeline import packed, score_files
from labd.imaging.reading import UnreadableError

_ALL_BOXES = 10**6
_preparing = Lock()


def score(task: ScoreTask, windowed: bool | None = None) -> Scored:
    """By default, Darknet models are `windowed` unless there is a GPU."""
    if windowed is None:
        windowed = task.detector.family == darknet.FAMILY and not loaded.has_gpu()
    key = task.detector.model_dump_json()
    scorings, runtime = [], ""
    for background, group in groupby(task.files, get_background):
        files = list(group)
        try:
            bare, found, runtime = (_in_windows if windowed else _whole)(key, task.folders, background, files)
        except UnreadableError as error:
            scorings += [Scoring(error=str(error))] * len(files)
        else:
            scorings += [_kept(task.detector, file, own, bare) for file, own in zip(files, found, strict=True)]
    return Scored(scorings, runtime)


def _kept(identity: Identity, file: Source, found: Scoring, bare: Scoring) -> Scoring:
    if error := bare.error or found.error:
        return Scoring(error=error)
    assert file.recipe
    boxes = on_figure(_unpacked(found), place_of(file), fill_of(file.recipe.files["figure"]), _unpacked(bare))
    if (iou := cast(float | None, identity.settings.get("iou"))) is not None:
        boxes = suppress(boxes, iou, cast(int | None, identity.settings.get("max_boxes")) or len(boxes))
    return packed(boxes)


def _unpacked(scoring: Scoring) -> Boxes:
    return np.frombuffer(scoring.boxes, "<f4").reshape(-1, len(BOX_FIELDS))


def _before_nms(identity: Identity) -> Identity:
    """No two boxes overlap by more than 1, so any family's own NMS then keeps them all."""
    lifted = {"iou": 1.0, "max_boxes": _ALL_BOXES}
    settings = identity.settings | {
        name: own for name, own in lifted.items() if identity.settings.get(name) is not None
    }
    return identity.model_copy(update={"settings": settings})


def _whole(key: str, folders: Folders, background: Source, files: list[Source]) -> tuple[Scoring, list[Scoring], str]:
    found, runtime = _whole_frames(key, folders, files)
    return _bare(key, folders, background), found, runtime


def _whole_frames(key: str, folders: Folders, files: list[Source]) -> tuple[list[Scoring], str]:
    identity = Identity.model_validate_json(key)
    _, runtime = loaded.load(identity, folders)
    return score_files(families.of(identity).detector(_before_nms(identity), folders), runtime, files), runtime.name


@lru_cache(maxsize=8)
def _bare(key: str, folders: Folders, background: Source) -> Scoring:
    [found], _ = _whole_frames(key, folders, [background])
    if found.error:  # Raised, so that it is not cached: the file may be back for the next task.
        raise UnreadableError(found.error)
    return found


def _in_windows(
    key: str, folders: Folders, background: Source, files: list[Source]
) -> tuple[Scoring, list[Scoring], str]:
    darknet.detector(Identity.model_validate_json(key), folders)  # Refuses weights that have changed since.
    with _preparing:
        backdrop = _backdrop(key, folders, background)
    return backdrop.bare, backdrop.score(files), backdrop.runtime


@lru_cache(maxsize=2)
def _backdrop(key: str, folders: Folders, background: Source) -> Backdrop:
    return Backdrop(*_built(key, folders), background)


@lru_cache(maxsize=2)
def _built(key: str, folders: Folders) -> tuple[darknet.Darknet, DarknetNetwork]:
    detector = darknet.detector(_before_nms(Identity.model_validate_json(key)), folders)
    return detector, detector.network().to(memory_format=torch.channels_last)
