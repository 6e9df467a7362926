"""The reference setpoint: taking it at the start of a set-up, and checking it through the run."""

import asyncio
from dataclasses import dataclass
from typing import Any

from labd.core.setpoints import Setpoint
from labd.rig import looks, views
from labd.rig.calibration import Calibration
from labd.rig.flaws import Flaw, Kind, StallError
from labd.rig.looks import Look
from labd.rig.observations import Observation
from labd.rig.rig import Rig
from labd.rig.verdicts import Tolerance, compare, differences, inspect, same_reading, stuck_sensor

LOOKS_BEFORE_ASKING = 3
SAME_SCENE = 0.04
"""The scatter between two looks up to which a calibration's pictures still describe the scene."""


@dataclass(frozen=True)
class Baseline:
    """How the reference looked when a set-up began."""

    look: Look
    room: Look | None
    """With every lamp off; None if a person sets the lamp."""
    views: dict[str, views.View]
    calibrated: bool
    """The bench still looks as it did when it was calibrated."""

    def to_json(self) -> dict[str, Any]:
        return {
            "look": self.look.to_json(),
            "room": self.room and self.room.to_json(),
            "views": {camera: views.to_text(view) for camera, view in self.views.items()},
            "calibrated": self.calibrated,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Baseline:
        pictures = {camera: views.from_text(text) for camera, text in data["views"].items()}
        room = data["room"] and Look.from_json(data["room"])
        return cls(Look.from_json(data["look"]), room, pictures, data["calibrated"])


@dataclass(frozen=True)
class EarlierRoom:
    """An earlier look at the room alone and under the reference, and what to do if the room must stay brighter."""

    room: Look
    lit: Look
    when: str
    remedy: str


def require_same_room(room: Look, lit: Look, earlier: EarlierRoom, tolerance: Tolerance) -> None:
    """With no sensor, the room is judged by its share of the light, which does not depend on the scene."""
    if room.lux is not None and earlier.room.lux is not None:
        brighter = room.lux - earlier.room.lux > tolerance.lux(lit.lux or 0)
        figures = f" ({room.lux:.3g} lx with the lamp off, against {earlier.room.lux:.3g})"
    else:
        brighter, figures = (
            compute_room_fraction(room, lit) - compute_room_fraction(earlier.room, earlier.lit) > 2 * tolerance.light,
            "",
        )
    if brighter:
        raise StallError(
            f"{Kind.ROOM_BRIGHTER}: the room is brighter than {earlier.when}{figures}. "
            f"Darken it, or else {earlier.remedy}"
        )


def earlier_room(previous: Baseline | None, calibration: Calibration | None, known: Look | None) -> EarlierRoom | None:
    """`known` is the calibration's look at this run's own reference, which may be at another level than its own."""
    if previous and previous.room:
        return EarlierRoom(previous.room, previous.look, "earlier in this run", "redo this set-up")
    if calibration:
        return EarlierRoom(calibration.room, known or calibration.reference_look, "when calibrated", "calibrate again")
    return None


class References:
    def __init__(self, rig: Rig, setpoint: Setpoint, calibration: Calibration | None, still: bool) -> None:
        self.rig, self.setpoint, self.calibration, self.still = rig, setpoint, calibration, still

    async def take(self, previous: Baseline | None) -> tuple[Baseline, Observation]:
        """A baseline is believed once something independent agrees with it: the calibration, or a second visit."""
        tolerance, calibration = self.rig.tolerance, self.calibration
        curve = calibration.curve(self.setpoint) if calibration else None
        known = curve.look(self.rig.exact_level(self.setpoint)) if curve else None
        if calibration and known and calibration.covers(self.setpoint):
            seen = await self.look_at(self.setpoint)
            same_scene = all(
                looks.scatter(known.cells[name], now) < SAME_SCENE for name, now in seen.look.cells.items()
            )
            if same_scene and not differences(known, seen.look, tolerance):
                return Baseline(seen.look, calibration.room, await asyncio.to_thread(seen.views), True), seen

        room = None
        if self.setpoint.lamps:
            room = (await self.look_at(self.setpoint.dark())).look
        first = await self.look_at(self.setpoint)
        if room:
            self._require_lamp(room, first)
            if earlier := earlier_room(previous, calibration, known):
                require_same_room(room, first.look, earlier, tolerance)
            self._require_same(room, (await self.look_at(self.setpoint.dark())).look)
        seen = await self.look_at(self.setpoint)
        self._require_same(first.look, seen.look)
        return Baseline(seen.look, room, await asyncio.to_thread(seen.views), False), seen

    async def check(self, baseline: Baseline, tolerance: Tolerance) -> tuple[Observation, Flaw | None]:
        seen = await self.rig.visit(self.setpoint)
        if flaw := inspect(seen, self.rig.tolerance, self.still):
            return seen, flaw
        flaw = compare(seen, baseline.look, baseline.room, tolerance)
        # A nudge disturbs the look a little; under quite another light, the pictures cannot be compared at all.
        if not differences(baseline.look, seen.look, self.rig.tolerance.times(5)):
            flaw = await _detect_movement(baseline, seen, self.still) or flaw
        return seen, flaw

    async def diagnose(self, baseline: Baseline, flaw: Flaw) -> Flaw:
        """Switches the lamps off, to tell a change in the room from a change in them."""
        if flaw.kind not in {Kind.WRONG_LIGHT, Kind.WRONG_COLOR, Kind.SENSOR, Kind.LOST_LOCK}:
            return flaw
        if baseline.room:
            seen = await self.rig.visit(self.setpoint.dark())
            if trouble := inspect(seen, self.rig.tolerance, self.still):
                return trouble
            change = compute_room_fraction(seen.look, baseline.look) - compute_room_fraction(
                baseline.room, baseline.look
            )
            if abs(change) > self.rig.tolerance.light * 2 / 3:
                return Flaw(Kind.ROOM_BRIGHTER if change > 0 else Kind.ROOM_DARKER, flaw.detail)
        return Flaw(Kind.DRIFT, flaw.detail)

    async def prove_sensor(self, baseline: Baseline, checked: Look) -> Flaw | None:
        """Switches the lamps off. A sensor that could tell the reference from the room must now leave its reading."""
        # The sensor alone: a calibration's room also has cameras that this run does not use.
        if not baseline.room or not differences(baseline.look, Look({}, baseline.room.lux), self.rig.tolerance):
            return None
        seen = await self.look_at(self.setpoint.dark())
        if not same_reading(checked, seen.look, self.rig.tolerance):
            return None
        if seen.arrival.unseen and checked.sighted:
            return Flaw(Kind.IGNORED, f"nothing changed after {seen.arrival.unseen[0]}")
        return Flaw(Kind.SENSOR, f"it stays at {checked.lux:.4g} lx with the lamp off; check that it is not on hold")

    async def unlike(self, left: Baseline) -> str | None:
        """How the bench differs from when another run left it. One odd look is no reason to wake a person."""
        for _ in range(LOOKS_BEFORE_ASKING):
            seen = await self.look_at(self.setpoint)
            if new := seen.look.cells.keys() - left.views.keys():
                return f'"{min(new)}" did not see it then'
            light = {} if self.setpoint.lamps else differences(left.look, seen.look, self.rig.tolerance)
            moved = await _detect_movement(left, seen, still=True)
            if not light and not moved:
                return None
        return ", ".join(light.values()) or str(moved)

    async def look_at(self, setpoint: Setpoint) -> Observation:
        seen = await self.rig.visit(setpoint)
        if flaw := inspect(seen, self.rig.tolerance, self.still):
            raise StallError(str(flaw))
        return seen

    def _require_lamp(self, room: Look, lit: Observation) -> None:
        moved = differences(room, lit.look, self.rig.tolerance.times(3))
        dead = [command for command in lit.arrival.unseen if command.state.level and lit.look.sighted]
        if not moved or dead:
            what = f"after {dead[0]}" if dead else "when the lamp is switched on"
            raise StallError(f"{Kind.UNPOWERED}: nothing changes {what}; check its power, and that it lights the scene")
        for camera, cells in lit.look.cells.items():
            if camera not in moved and looks.sighted(cells):
                raise StallError(f'{Kind.LOST_LOCK}: "{camera}" looks the same with the lamp on and off')
        if flaw := stuck_sensor(lit.look, room, self.rig.tolerance):
            raise StallError(str(flaw))

    def _require_same(self, first: Look, second: Look) -> None:
        if found := differences(first, second, self.rig.tolerance.times(2 / 3)):
            raise StallError(f"{Kind.UNSTEADY}: two looks at the reference disagree: {', '.join(found.values())}")


async def _detect_movement(baseline: Baseline, observation: Observation, still: bool) -> Flaw | None:
    return await asyncio.to_thread(lambda: views.movement(baseline.views, observation.views(), still))


def compute_room_fraction(room: Look, lit: Look) -> float:
    """The room's part in a light, by the cameras; by the sensor if they are blind."""
    cameras = [name for name in room.cells if name in lit.cells and looks.sighted(lit.cells[name])]
    shares = [float(looks.linear(room.cells[name]).mean() / looks.linear(lit.cells[name]).mean()) for name in cameras]
    return min(shares, default=(room.lux or 0) / lit.lux if lit.lux else 0)
