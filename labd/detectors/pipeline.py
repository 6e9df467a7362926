"""Files to packed boxes. Each thread takes its files from bytes to boxes, so no stage waits for another."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import closing
from itertools import batched

import numpy as np

from labd.core.scoring import Scoring, Source
from labd.detectors.interface import Array, Boxes, Detector, Runtime, Size
from labd.imaging import sources
from labd.imaging.reading import UnreadableError
from labd.imaging.threads import FILES_AT_ONCE, POOL

_AHEAD = FILES_AT_ONCE + 4
"""Batches handed over and not yet scored: enough that no thread waits, and few, as they can hold decoded frames."""


def score_files(detector: Detector, runtime: Runtime, files: Sequence[Source]) -> list[Scoring]:
    handed: list[Future[list[Scoring]]] = []
    with closing(sources.in_order(files)) as frames:
        for batch in batched(frames, runtime.batch):
            handed.append(POOL.submit(_score_batch, detector, runtime, batch))
            if len(handed) > _AHEAD:
                handed[-1 - _AHEAD].result()
    return [scoring for future in handed for scoring in future.result()]


def _score_batch(detector: Detector, runtime: Runtime, files: Sequence[sources.Pending]) -> list[Scoring]:
    scorings: dict[int, Scoring] = {}
    # Frames run together only if they prepare to one shape: padding them to a common one would change their scores.
    alike: dict[object, list[tuple[int, Size, Sequence[Array]]]] = defaultdict(list)
    for index, read in enumerate(files):
        try:
            pixels = read()
            inputs = detector.prepare(pixels)
        except UnreadableError as error:
            scorings[index] = Scoring(error=str(error))
        else:
            alike[tuple(array.shape for array in inputs)].append((index, pixels.shape[:2], inputs))
    for group in alike.values():
        indices, frames, prepared = zip(*group, strict=True)
        outputs = runtime.run([np.stack(arrays) for arrays in zip(*prepared, strict=True)])
        for index, frame, *own in zip(indices, frames, *outputs, strict=True):
            scorings[index] = scoring_of(detector, own, frame)
    return [scorings[index] for index in range(len(files))]


def scoring_of(detector: Detector, outputs: Sequence[Array], frame: Size) -> Scoring:
    # NaN is under every threshold, so it would read as a frame with nothing in it.
    if any(np.isnan(output.max()) for output in outputs):
        return Scoring(error="the detector computed NaN for this frame; check its weights")
    return packed(detector.boxes(outputs, frame))


def packed(boxes: Boxes) -> Scoring:
    return Scoring(boxes[np.argsort(-boxes[:, 4], kind="stable")].astype("<f4").tobytes())
