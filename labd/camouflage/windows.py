"""The fast route for Darknet models: of each frame, only what the figure changes and its boxes depend on."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from labd.camouflage.frames import place_of, render
from labd.camouflage.hits import reach
from labd.core.scoring import Scoring, Source
from labd.detectors.darknet import Darknet
from labd.detectors.darknet_network import DarknetNetwork
from labd.detectors.darknet_window import NOTHING, Window, Windowed
from labd.detectors.interface import Array
from labd.detectors.pipeline import scoring_of
from labd.imaging import sources
from labd.imaging.tensors import use_threads
from labd.imaging.threads import POOL

MOST_TOGETHER = 16
SPREAD_PX = 48
"""How much wider than one figure, in the network's pixels, the window of several frames may be."""


class Backdrop:
    """One background, and all that the network makes of it. Its scorings hold only the boxes near each figure."""

    runtime = Windowed.name

    def __init__(self, detector: Darknet, network: DarknetNetwork, background: Source) -> None:
        pixels = sources.unchanged(background)
        self._detector, self._frame = detector, (pixels.shape[0], pixels.shape[1])
        self._scale = [own / whole for own, whole in zip(detector.size[::-1], self._frame[::-1], strict=True)] * 2
        [self._known] = detector.prepare(pixels)
        use_threads(1)
        self._windowed = Windowed(network, self._known)
        self.bare = scoring_of(detector, [self._windowed.output], self._frame)

    def score(self, files: list[Source]) -> list[Scoring]:
        return [scoring for batch in POOL.map(self._score_together, self._neighbours(files)) for scoring in batch]

    def _neighbours(self, files: list[Source]) -> Iterator[list[Source]]:
        """Frames share one window, since the weights then pass through the processor once for all of them."""
        batch: list[Source] = []
        for file in files:
            if batch:
                first, place = place_of(batch[0]), place_of(file)
                apart = place.bottom != first.bottom or abs(place.left - first.left) * self._scale[0] > SPREAD_PX
                if apart or len(batch) == MOST_TOGETHER:
                    yield batch
                    batch = []
            batch.append(file)
        yield batch

    def _score_together(self, files: list[Source]) -> list[Scoring]:
        pictures = np.stack([self._detector.prepare(render(file))[0] for file in files])
        changed = wanted = NOTHING
        for file, picture in zip(files, pictures, strict=True):
            left, top, right, bottom = np.multiply(reach(place_of(file)), self._scale)
            wanted |= Window(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))
            changed |= self._difference(picture)
        return [scoring_of(self._detector, [own], self._frame) for own in self._windowed.run(pictures, changed, wanted)]

    def _difference(self, picture: Array) -> Window:
        left, top, width, height = cv2.boundingRect(cv2.absdiff(picture, self._known).reshape(len(picture), -1))
        return Window(left // 3, top, (left + width + 2) // 3, top + height)
