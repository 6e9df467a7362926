"""Finds a known print in pictures of a twin's scene, and has the twin learn from it how prints look."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from labd.core.errors import InvalidError
from labd.core.factors import Values
from labd.core.scoring import Source
from labd.core.twins import Shot, TwinFacts
from labd.imaging.prints import read_print
from labd.imaging.tensors import to_tensor
from labd.imaging.validation import validate_image
from labd.labels.text import about
from labd.patches.rectify_finding import find
from labd.twin.captures import Capture
from labd.twin.commands import loaded
from labd.twin.files import Header, packed
from labd.twin.model import Twin
from labd.twin.numbers import FINE
from labd.twin.proofing import measured


def proved(twin: Twin, picture: Path, setups: list[list[Shot]]) -> Header:
    """`setups` has the shots of each set-up in which the print of `picture` may have stood."""
    printed, facts = read_print(picture), twin.facts
    for shots in setups:
        # Photos may have been scaled down for the twin.
        captures = [
            Capture.read(shot.values, [replace(each, width=facts.width) for each in shot.sources]) for shot in shots
        ]
        if any(each.mean.shape[1] != facts.height for each in captures):
            raise InvalidError(f"the print's photo must have the twin's shape, {facts.width} × {facts.height}")
        clearest = max(captures, key=lambda each: each.mean.std((1, 2)).min()).mean // FINE
        if (corners := find(printed, np.asarray(cv2.merge(list(clearest)), np.uint8))) is not None:
            proof, rms = measured(twin, to_tensor(printed), corners.tolist(), captures)
            return twin.header.model_copy(update={"proof": proof, "facts": facts.model_copy(update={"proof_rms": rms})})
    raise InvalidError("the print was not found beyond doubt; stand it flat and whole in the scene, facing the camera")


def from_photo(file: Path, setting: Values, picture: Path, photo: Path) -> tuple[bytes, TwinFacts]:
    """What `labd twin proof` does."""
    twin = loaded(file, setting)
    with about(picture.name):
        validate_image(picture)
        read_print(picture)
    with about(photo.name):
        validate_image(photo)
        header = proved(twin, picture, [[Shot(setting, [Source(photo, srgb=True)])]])
    return packed(header, twin.responses.numpy()), header.facts
