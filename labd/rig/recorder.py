"""Stores one run's trials, in the background, so that the lamp can move on meanwhile."""

import asyncio
import time
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import cv2
import numpy as np

from labd.core.clock import now
from labd.core.runs import FINISHED, State
from labd.core.trials import FrameRecord, TrialRecord
from labd.imaging import exposure
from labd.rig.looks import pixels
from labd.rig.observations import Observation
from labd.store import runs, trials
from labd.store.database import Database, to_the_end
from labd.store.files import Files
from labd_drivers.camera import Frame


def wall_time(monotonic: float) -> datetime:
    return now() - timedelta(seconds=time.monotonic() - monotonic)


def trial_of(seen: Observation, step: int | None, setup: int, factor: float = 1, **fields: Any) -> TrialRecord:
    """`factor` corrects the first sensor's lux; `readings` keeps every sensor's own figure."""
    readings = {name: {"lux": seen.lux(name), "raw": own[-1].raw} for name, own in seen.readings.items() if own}
    return TrialRecord(
        started_at=wall_time(seen.arrival.began),
        step=step,
        setup=setup,
        lux_measured=seen.look.lux and round(seen.look.lux * factor, 4),
        settle_s=round(seen.arrival.settled - seen.arrival.began, 3),
        readings=readings,
        controls=seen.controls,
        **fields,
    )


class Recorder:
    def __init__(self, database: Database, files: Files, run: int) -> None:
        self._database, self._files, self._run = database, files, run
        self._writing: asyncio.Future[int] | None = None

    async def add(self, trial: TrialRecord, seen: Observation, frames: int) -> None:
        """Returns once the trial before this one is stored."""
        await self.flush()
        kept = [(camera, frame) for camera in seen.samples for frame in seen.frames(camera, frames)] if frames else []
        self._writing = asyncio.ensure_future(to_the_end(lambda: self._store(trial, kept)))

    async def flush(self) -> int:
        """Waits until everything is stored. Returns the id of the trial that was under way, or 0."""
        writing, self._writing = self._writing, None
        return await writing if writing else 0

    def _store(self, trial: TrialRecord, frames: list[tuple[str, Frame]]) -> int:
        contents, measures = [], []
        for _, frame in frames:
            image = pixels(frame)
            measures.append((None, None) if image is None else (exposure.luma(image), exposure.clipped(image)))
            contents.append(frame.data if frame.format == "jpeg" else _png(frame))
        with self._files.guard:
            records = [
                FrameRecord(camera, wall_time(frame.at), sha256, frame.width, frame.height, *measured)
                for (camera, frame), sha256, measured in zip(frames, self._files.put(contents), measures, strict=True)
            ]
            with self._database.writing() as db:
                if runs.row(db, self._run, lock=True)["state"] in {State.QUEUED, *FINISHED}:
                    return 0  # A person has just cancelled the run, or asked for this set-up to be redone.
                return trials.add(db, self._run, replace(trial, frames=records))


def _png(frame: Frame) -> bytes:
    return cv2.imencode(".png", np.frombuffer(frame.data, np.uint8).reshape(frame.height, frame.width, 3))[1].tobytes()
