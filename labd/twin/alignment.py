"""Registers a twin's photos to each other, since a twin models each pixel as one point of the scene."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from labd.core.errors import InvalidError
from labd.core.scoring import Source
from labd.imaging import sources
from labd.imaging.reading import Rgb
from labd.imaging.registration import (
    DetailMap,
    Homography,
    MotionError,
    compute_detail_map,
    estimate_motion,
    measure_displacement,
    warp_to_reference,
)

MIN_DISPLACEMENT_PX = 0.4
"""A photo that moved less is not resampled. A change of lighting alone can move the estimate almost this far."""
MAX_DISPLACEMENT_FRACTION = 0.1
"""Of the longer side. The border that a moved photo lacks is only estimated, so it must stay narrow."""
MAX_ATTEMPT_COUNT = 4
"""The number of similarly lit photos that a photo is compared with."""
_REMEDY = "fix the camera and the scene and take it again, or leave it out"


@dataclass(frozen=True)
class Alignment:
    reference: Rgb
    """The photo whose coordinates the twin has."""
    motions: dict[Source, Homography]
    """From those coordinates to each photo's, for the photos that must be resampled."""
    unchecked: list[Source]
    """The photos that share too little detail with the others to be registered."""

    def read_aligned(self, source: Source) -> Rgb:
        pixels = sources.read(source)
        return warp_to_reference(pixels, self.motions[source], self.reference) if source in self.motions else pixels

    def describe_changes(self) -> list[str]:
        """Return a sentence about the resampled photos and one about the unchecked photos, if there are any."""
        notes = []
        if self.motions:
            shifts = [
                f"{source.path.name} by {measure_displacement(motion, *self.reference.shape[:2]):.1f} px"
                for source, motion in self.motions.items()
            ]
            notes.append(f"The camera moved, so these photos were registered to the others: {', '.join(shifts)}.")
        if self.unchecked:
            names = ", ".join(source.path.name for source in self.unchecked)
            notes.append(
                f"These photos have too little detail to register, and are assumed not to have moved: {names}."
            )
        return notes


def align_photos(groups: Sequence[Sequence[Source]]) -> Alignment:
    """Register all photos to the camera position that most settings share. Each group holds one setting's photos."""
    details = []
    thumbnails = []
    for group in groups:
        pixels = sources.read(group[0])
        details.append(compute_detail_map(pixels))
        thumbnails.append(cv2.resize(pixels, (16, 16), interpolation=cv2.INTER_AREA).astype(np.float32).ravel())
    height, width = pixels.shape[:2]
    distances = np.array([np.abs(np.array(thumbnails) - thumbnail).mean(axis=1) for thumbnail in thumbnails])
    components = _link_photos([group[0] for group in groups], details, distances)
    main_component = max(components, key=len)
    reference_index = _find_central_photo(main_component, height, width)
    motions = {}
    unchecked = []
    for component in components:
        origin_index = reference_index if component is main_component else _find_central_photo(component, height, width)
        for index, pose in component.items():
            first, *repeats = groups[index]
            motions[first] = pose @ np.linalg.inv(component[origin_index])
            if component is not main_component or len(component) == 1:
                unchecked.append(first)
            for source in repeats:
                motions[source] = _estimate_repeat_motion(first, details[index], source) @ motions[first]
    moved = {source: motion for source, motion in motions.items() if _needs_resampling(source, motion, height, width)}
    return Alignment(sources.read(groups[reference_index][0]), moved, unchecked)


def _needs_resampling(source: Source, motion: Homography, height: int, width: int) -> bool:
    """Return whether `motion` is large enough to correct, and raise `InvalidError` if it is too large."""
    displacement_px = measure_displacement(motion, height, width)
    limit_px = MAX_DISPLACEMENT_FRACTION * max(height, width)
    if not displacement_px <= limit_px:
        raise InvalidError(
            f"{source.path.name}: the camera moved by {displacement_px:.0f} px (limit {limit_px:.0f}); {_REMEDY}"
        )
    return displacement_px >= MIN_DISPLACEMENT_PX


def _link_photos(photos: list[Source], details: list[DetailMap], distances: np.ndarray) -> list[dict[int, Homography]]:
    """Build a minimum spanning forest over `distances`, since photos with similar lighting register best.

    Each component maps its photos' indices to their motions from one of them.
    """
    components: dict[int, dict[int, Homography]] = {index: {index: np.eye(3)} for index in range(len(photos))}
    failure_counts = np.zeros(len(photos), int)
    mismatches = []
    for first, second in sorted(combinations(range(len(photos)), 2), key=lambda pair: distances[pair]):
        if components[first] is components[second] or failure_counts[[first, second]].max() >= MAX_ATTEMPT_COUNT:
            continue
        try:
            motion = estimate_motion(details[first], details[second])
        except MotionError:
            mismatches.append((first, second))
            motion = None
        if motion is None:
            failure_counts[min(first, second, key=lambda index: len(components[index]))] += 1
            continue
        change_of_origin = np.linalg.inv(components[second][second]) @ motion @ components[first][first]
        for index, pose in list(components[second].items()):
            components[first][index] = pose @ change_of_origin
            components[index] = components[first]
    for first, second in mismatches:
        if components[first] is not components[second]:
            outlier, other = sorted((second, first), key=lambda index: len(components[index]))
            raise _build_mismatch_error(photos[outlier], photos[other])
    return list({id(component): component for component in components.values()}.values())


def _find_central_photo(poses: dict[int, Homography], height: int, width: int) -> int:
    """Return the first of the photos that the fewest others have moved against."""

    def count_moved_photos(index: int) -> int:
        inverse = np.linalg.inv(poses[index])
        return sum(
            measure_displacement(pose @ inverse, height, width) >= MIN_DISPLACEMENT_PX for pose in poses.values()
        )

    return min(sorted(poses), key=count_moved_photos)


def _estimate_repeat_motion(first: Source, first_detail: DetailMap, repeat: Source) -> Homography:
    with suppress(MotionError):
        motion = estimate_motion(first_detail, compute_detail_map(sources.read(repeat)))
        return np.eye(3) if motion is None else motion
    raise _build_mismatch_error(repeat, first)


def _build_mismatch_error(photo: Source, other: Source) -> InvalidError:
    return InvalidError(
        f"{photo.path.name} cannot be registered to {other.path.name}: it shows another view, "
        f"or parts of the scene moved differently; {_REMEDY}"
    )
