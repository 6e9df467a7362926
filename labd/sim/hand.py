"""The bench's side of `Control`."""

import time
from pathlib import Path
from typing import Any

from labd.sim.faults import Faults, Parts, choose
from labd.sim.ledger import Ledger
from labd.sim.photometry import TOP_LEVEL, dimmer_level, lux_and_xy
from labd.sim.stand import WIDTH_CM, Pose
from labd.sim.wire import Methods
from labd_drivers.colors import PRESETS

USUAL_CM, USUAL_AT_CM = 7, (30, 10.8)


def control_methods(parts: Parts, faults: Faults, ledger: Ledger, security_code: str) -> Methods:
    lamp = parts.room.bulbs["lamp"]

    def set_lamp(level_percent: float, color_name: str) -> None:
        if not 0 <= level_percent <= 100:
            raise ValueError(f"the lamp has no level {level_percent}; choose from 0 to 100")
        lamp.force(dimmer_level(level_percent), choose("colour", color_name, PRESETS).xy, time.monotonic())

    def place(
        name: str,
        file: str | None,
        cm: float | None,
        px: float | None,
        at: list[float] | None,
        camera: str | None,
        turns: list[float],
    ) -> dict[str, Any]:
        per_cm, at_cm = parts.scene.width / WIDTH_CM, (at[0], at[1]) if at else USUAL_AT_CM
        if px is not None and (camera is None or cm is not None):
            raise ValueError("give the width in cm, or in pixels together with a camera")
        if camera is not None:
            zoom, (left, top) = choose("camera", camera, parts.cameras).framing()
            at_cm = ((at[0] + left) / zoom / per_cm, (at[1] + top) / zoom / per_cm) if at else at_cm
            cm = cm if px is None else px / zoom / per_cm
        pose = Pose(USUAL_CM if cm is None else cm, at_cm, *turns)
        corners = parts.scene.place(name, Path(file) if file else None, pose)
        framings = {key: each.framing() for key, each in parts.cameras.items()}
        return {key: ((corners * zoom - offset).tolist(), zoom * per_cm) for key, (zoom, offset) in framings.items()}

    def state() -> dict[str, Any]:
        now = time.monotonic()
        lux, xy = lux_and_xy(parts.room.during(now, now).total)
        return {
            "level": lamp.level.at(now) * lamp.powered.at(now) / TOP_LEVEL * 100,
            "color": lux_and_xy(lamp.color(now))[1] if lamp.color(now).any() else None,
            "lux": lux,
            "xy": xy,
            "faults": [fault.name for fault in ledger.active],
            "placed": parts.scene.arrangement.at(now).placed,
        }

    return {
        "fire": faults.fire,
        "heal": faults.heal,
        "set_lamp": set_lamp,
        "place": place,
        "clear": lambda: parts.scene.stand(None, None),
        "state": state,
        "security_code": lambda: security_code,
    }
