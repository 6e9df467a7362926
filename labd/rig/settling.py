"""Decides, from the frames that follow a command, when the light has finished changing."""

from collections import deque
from dataclasses import dataclass

from labd.rig.looks import Cells, shift

STEADY_FRAMES = 3


@dataclass(frozen=True)
class Timing:
    accepted: float
    latency_s: float
    fade_s: float
    switch_on_s: float = 0
    patient: bool = True
    """A change is due, so wait twice as long as it should take before deciding that there was none."""


@dataclass(frozen=True)
class Settled:
    at: float
    """Frames and readings that began from here on show the new light."""
    seen: bool


class Settling:
    """A steady picture proves nothing until the change has begun, and a slow fade looks steady from frame to frame.

    So the light has settled once a change has been seen, a whole fade has passed since, and the picture is steady.
    If no change shows, only the longest time that one could take is left to go by.
    """

    def __init__(self, cameras: list[str], timing: Timing, threshold: float) -> None:
        self._timing, self._threshold = timing, threshold
        self._before: dict[str, Cells] = {}
        self._departed: dict[str, float] = {}
        self._onset: float | None = None
        self._recent: dict[str, deque[tuple[float, Cells]]] = {name: deque(maxlen=STEADY_FRAMES) for name in cameras}
        self._seen_until = dict.fromkeys(cameras, 0.0)

    def add(self, camera: str, began: float, at: float, cells: Cells | None) -> Settled | None:
        """Takes each camera's frames in order, starting with one from before the command."""
        self._seen_until[camera] = began
        if cells is not None:
            self._recent[camera].append((began, cells))
            if self._onset is None:
                self._watch_for_onset(camera, at, cells)
        return self._verdict()

    def _watch_for_onset(self, camera: str, at: float, cells: Cells) -> None:
        if abs(shift(self._before.setdefault(camera, cells), cells)) <= self._threshold:
            self._departed.pop(camera, None)
        elif camera in self._departed:  # Twice running, so that one bad frame is not taken for a change.
            self._onset = self._departed[camera]
        else:
            self._departed[camera] = at

    def _verdict(self) -> Settled | None:
        timing, seen = self._timing, self._onset is not None
        longest_s = timing.latency_s + timing.fade_s + timing.switch_on_s
        if self._onset is None:
            due = timing.accepted + longest_s * (2 if timing.patient else 1)
        else:
            # A command may go out in parts, and what showed before the last was accepted may be the first alone.
            onset = self._onset if self._onset >= timing.accepted else timing.accepted + timing.latency_s
            faded = onset + timing.fade_s
            due = max(faded, min(faded + timing.switch_on_s, timing.accepted + longest_s))
        windows = self._recent.values()
        if all(len(window) == STEADY_FRAMES and window[0][0] >= due for window in windows) and all(
            abs(shift(window[0][1], window[-1][1])) <= self._threshold for window in windows
        ):
            return Settled(max(window[0][0] for window in windows), seen)
        if (now := min(self._seen_until.values())) > due + max(4 * longest_s, 1):
            return Settled(now, seen)  # It will not hold still; the trial's verdict says so.
        return None
