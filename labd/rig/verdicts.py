"""Judges an observation: on its own, and against how its light is known to look."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from labd.core.colors import linear_rgb
from labd.rig import looks
from labd.rig.flaws import Flaw, Kind
from labd.rig.looks import Look
from labd.rig.observations import Observation
from labd_drivers.colors import Color

_ODD_CELL = 8
"""A cell this far, of 255, from its usual value shows other content, not noise."""


@dataclass(frozen=True)
class Tolerance:
    light: float
    """The relative difference at which two looks stop being the same light."""
    count_lux: float

    @property
    def noticeable(self) -> float:
        return 0.4 * self.light

    def lux(self, lux: float) -> float:
        """Two readings of one light can be a count apart."""
        return max(4 / 3 * self.light * lux, 1.25 * self.count_lux)

    def times(self, factor: float) -> Tolerance:
        return replace(self, light=self.light * factor)


def inspect(seen: Observation, tolerance: Tolerance, still: bool) -> Flaw | None:
    """Whatever is wrong with an observation, whichever light it should show."""
    for camera, controls in seen.controls.items():
        if changed := [name for name, value in seen.locked[camera].items() if controls.get(name) != value]:
            return Flaw(Kind.LOST_LOCK, f'"{camera}" has changed its {", ".join(changed)}')
    for camera in seen.samples:
        if flaw := _bad_frames(seen, camera, tolerance, still):
            return flaw
    for sensor, readings in seen.readings.items():
        if seen.lux(sensor) is None:
            return Flaw(Kind.SENSOR, f'"{sensor}" gave no usable reading: {readings[-1].fault}')
    first = next(iter(seen.readings.values()), [])
    values = [reading.lux for reading in first if reading.lux is not None]
    if values and max(values) - min(values) > 2 * tolerance.lux(max(values)):
        return Flaw(Kind.UNSTEADY, f"the sensor read from {min(values):.4g} to {max(values):.4g} lx")
    return None


def _bad_frames(seen: Observation, camera: str, tolerance: Tolerance, still: bool) -> Flaw | None:
    total, whole = len(seen.samples[camera]), seen.whole(camera)
    if total - len(whole) > total / 5:
        return Flaw(Kind.DAMAGED, f'{total - len(whole)} of {total} frames from "{camera}" are damaged')
    usual = seen.look.cells[camera]
    if not looks.featureless(usual) and any(a.frame.data == b.frame.data for a, b in pairwise(whole)):
        return Flaw(Kind.FROZEN, f'"{camera}" sent the same picture twice')
    for cells in (sample.cells for sample in whole if sample.cells is not None):
        change = looks.shift(usual, cells)
        # A JPEG that has lost data is right at the top and wrong from there to the bottom; light changes all of it.
        if abs(change) > tolerance.light * 2 / 3 and abs(looks.shift(usual[:1], cells[:1])) > tolerance.noticeable:
            return Flaw(Kind.UNSTEADY, f'a frame from "{camera}" differs from the others by {math.expm1(change):+.1%}')
        rows = slice(None) if still else slice(-1, None)
        if abs(change) > tolerance.light or np.abs(cells - usual)[rows].max() > _ODD_CELL:
            return Flaw(Kind.DAMAGED, f'part of a frame from "{camera}" is unlike its neighbours: lost data or motion')
    return None


def differences(expected: Look, seen: Look, tolerance: Tolerance) -> dict[str, str]:
    """The instruments that disagree, by camera name ("" for the sensor), each with what it says."""
    found = {}
    for camera, cells in seen.cells.items():
        if abs(change := looks.shift(expected.cells[camera], cells)) > tolerance.light:
            found[camera] = f'"{camera}" sees {math.expm1(change):+.1%}'
    if expected.lux is not None and seen.lux is not None and abs(seen.lux - expected.lux) > tolerance.lux(expected.lux):
        found[""] = f"the sensor reads {seen.lux:.4g} lx for {expected.lux:.4g}"
    return found


def compare(seen: Observation, expected: Look, room: Look | None, tolerance: Tolerance) -> Flaw | None:
    """Any difference is a flaw. Its kind is the likeliest cause."""
    look = seen.look
    if not (found := differences(expected, look, tolerance)):
        return None
    detail = ", ".join(found.values())
    if room and not differences(room, look, tolerance) and differences(room, expected, tolerance.times(3)):
        return Flaw(Kind.UNPOWERED, f"only the room's own light is there: {detail}")
    if due := [command for command in seen.arrival.unseen if command.changes]:
        return Flaw(Kind.IGNORED, f"nothing changed after {due[0]}: {detail}")
    if found.keys() == {""}:
        return Flaw(Kind.SENSOR if look.sighted else Kind.WRONG_LIGHT, detail)
    changes = {camera: looks.shifts(expected.cells[camera], cells) for camera, cells in look.cells.items()}
    worst = max(changes.values(), key=lambda own: max(map(abs, own), default=0))
    size = max(map(abs, worst))
    others = [own for own in changes.values() if own and own is not worst]
    if others and "" not in found and all(max(map(abs, own)) < size / 4 for own in others):
        return Flaw(Kind.LOST_LOCK, f"{detail}, and the other instruments do not")
    if max(worst) - min(worst) > max(0.7 * size, tolerance.light):
        return Flaw(Kind.WRONG_COLOR, detail)
    if look.lux and "" not in found and size * look.lux > 4 * tolerance.lux(look.lux):
        return Flaw(Kind.LOST_LOCK, f"{detail}, and the sensor does not")
    return Flaw(Kind.WRONG_LIGHT, detail)


def same_reading(first: Look, second: Look, tolerance: Tolerance) -> bool:
    return first.lux is not None and second.lux is not None and abs(first.lux - second.lux) <= tolerance.count_lux / 2


def stuck_sensor(first: Look, second: Look, tolerance: Tolerance) -> Flaw | None:
    """Between two levels of one colour, at one exposure. A meter on hold agrees with itself at every visit."""
    if not same_reading(first, second, tolerance):
        return None
    changes = [looks.shift(cells, second.cells[name]) for name, cells in first.cells.items() if looks.sighted(cells)]
    change = min(map(abs, changes), default=0)
    # A lamp under one count cannot be told from a covered sensor, and neither gives a figure worth storing.
    if change > 0.2 and (not first.lux or -math.expm1(-change) * first.lux > 3 * tolerance.count_lux):
        what = f"it stays at {second.lux:.4g} lx while the cameras see the light change"
        return Flaw(Kind.SENSOR, f"{what}; check that it is not on hold or covered")
    return None


def sensor_left_behind(first: Look, second: Look, tolerance: Tolerance) -> bool:
    """Every channel has gone the same way, so that in any colour the lux should have followed, and it has not."""
    if first.lux is None or "" in differences(first, second, tolerance):
        return False
    changes = [change for name, cells in first.cells.items() for change in looks.shifts(cells, second.cells[name])]
    least = max(min(changes, default=0), -max(changes, default=0))
    return least > 0.1 and -math.expm1(-least) * first.lux > 2 * tolerance.lux(first.lux)


def verified_by(look: Look, tolerance: Tolerance) -> str:
    """The instruments that would have noticed another light."""
    sensor = look.lux is not None and look.lux >= 4 * tolerance.count_lux
    return "+".join(name for name, able in (("camera", look.sighted), ("sensor", sensor)) if able) or "none"


def plausible_color(look: Look, color: Color, white: Look, white_color: Color, room: Look) -> Flaw | None:
    """A coarse test that needs no calibration: blue for red fails it, peach for red does not.

    A camera's channels overlap, so it may show a colour as paler than it is, but not in another direction.
    """
    for camera, cells in look.cells.items():
        usable = (np.maximum(cells, white.cells[camera]) < looks.CLIPPING).all(axis=2)
        dark = looks.linear(room.cells[camera])[usable].sum(axis=0)
        lamp, lamp_white = (looks.linear(each)[usable].sum(axis=0) - dark for each in (cells, white.cells[camera]))
        if usable.mean() < 0.2 or not looks.sighted(cells) or lamp_white.min() <= 0 or lamp.max() < dark.max():
            continue
        start = _shares(_rgb(white_color))
        wanted, got = _shares(_rgb(color)) - start, _shares(lamp / lamp_white * _rgb(white_color)) - start
        along = np.clip(got @ wanted / max(float(wanted @ wanted), 1e-9), 0.4, 1.5)
        if np.linalg.norm(got - along * wanted) > 0.2:
            return Flaw(Kind.WRONG_COLOR, f'to "{camera}" the light looks nothing like {color}')
    return None


def _rgb(color: Color) -> np.ndarray:
    return np.array(linear_rgb(color)).clip(0.02)


def _shares(rgb: np.ndarray) -> np.ndarray:
    positive = np.maximum(rgb, 1e-9)
    return np.asarray(positive / positive.sum())
