"""The frames and readings of one stretch of time."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from labd.rig.commands import Command
from labd.rig.looks import Look, Sample, pixels
from labd.rig.views import View, view_of
from labd_drivers.camera import Frame
from labd_drivers.sensor import Reading


@dataclass(frozen=True)
class Arrival:
    began: float
    settled: float
    unseen: tuple[Command, ...] = ()
    """Commands after which no camera saw any change."""


@dataclass(frozen=True)
class Observation:
    arrival: Arrival
    samples: dict[str, list[Sample]]
    readings: dict[str, list[Reading]]
    controls: dict[str, dict[str, int]]
    locked: dict[str, dict[str, int]]
    """The controls as they read when they were locked."""

    def whole(self, camera: str) -> list[Sample]:
        return [sample for sample in self.samples[camera] if sample.cells is not None]

    def frames(self, camera: str, count: int) -> list[Frame]:
        """The last ones, since those are the ones that a slow sensor's reading overlaps."""
        return [sample.frame for sample in self.whole(camera)[-count:]]

    def lux(self, sensor: str) -> float | None:
        values = [reading.lux for reading in self.readings[sensor] if reading.lux is not None]
        return fmean(values) if values else None

    @cached_property
    def look(self) -> Look:
        stacks = {camera: [sample.cells for sample in self.whole(camera)] for camera in self.samples}
        cells = {camera: np.median(np.array(stack), axis=0) for camera, stack in stacks.items() if stack}
        return Look(cells, next(map(self.lux, self.readings), None))

    def views(self) -> dict[str, View]:
        """Decodes whole frames, so keep it off the event loop."""
        images = {camera: [pixels(frame) for frame in self.frames(camera, 3)] for camera in self.samples}
        return {camera: view_of([image for image in own if image is not None]) for camera, own in images.items()}
