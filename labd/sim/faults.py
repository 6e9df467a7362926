"""The occasional faults: what each does when it starts, and how they are drawn at random."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labd.sim import models
from labd.sim.camera import Camera
from labd.sim.ledger import Fault, Ledger
from labd.sim.mjpeg import DAMAGE
from labd.sim.options import Options
from labd.sim.photometry import bands
from labd.sim.port import Port
from labd.sim.room import Room
from labd.sim.scene import Scene

USUAL_S = (2, 30)
INSTANT = (0, 0)
CEILING_XY = (0.37, 0.38)


@dataclass(frozen=True)
class Kind:
    part: str
    seconds: tuple[float, float] | None = USUAL_S
    """None if it waits for the client: to send a command, or to write the controls again."""
    variants: tuple[str, ...] = ()


KINDS = {
    "ignored_command": Kind("lamp", None),
    "unpowered_bulb": Kind("lamp"),
    "wrong_color": Kind("lamp", None),
    "drift": Kind("lamp"),
    "room_light": Kind("room"),
    "shadow": Kind("room", (0.3, 2)),
    "object_moved": Kind("room", INSTANT),
    "exposure_lock_lost": Kind("camera", None, ("reported", "hidden")),
    "frozen_frames": Kind("camera"),
    "damaged_frames": Kind("camera", variants=DAMAGE),
    "camera_nudged": Kind("camera", INSTANT),
    "camera_unplugged": Kind("camera"),
    "camera_hung": Kind("camera"),
    "sensor_unplugged": Kind("sensor"),
    "sensor_reset": Kind("sensor", INSTANT),
    "sensor_garbage": Kind("sensor"),
    "sensor_silent": Kind("sensor"),
    "sensor_stuck": Kind("sensor"),
    "gateway_reboot": Kind("gateway"),
    "gateway_lockup": Kind("gateway"),
    "lost_datagram": Kind("gateway", None),
}


@dataclass(frozen=True)
class Parts:
    room: Room
    scene: Scene
    cameras: dict[str, Camera]
    port: Port | None
    forget_sessions: Callable[[], None]


class Faults:
    def __init__(self, parts: Parts, ledger: Ledger, options: Options) -> None:
        self._parts, self._ledger, self._options = parts, ledger, options
        self._random = random.Random(f"{options.seed} faults")
        self._coming: threading.Timer | None = None

    def fire(
        self, name: str, seconds: float | None = None, target: str | None = None, variant: str | None = None
    ) -> None:
        """Start a fault, in place of the same one if that is in force. A camera's strikes the first by default."""
        kind = choose("fault", name, KINDS)
        if kind.part == "sensor" and not self._parts.port:
            raise ValueError(f"{name} needs a sensor, and this bench has none")
        if seconds is not None and not 0 < seconds < threading.TIMEOUT_MAX:
            raise ValueError(f"{name} cannot last {seconds} seconds; give a positive number")
        targets = {"lamp": list(self._parts.room.bulbs), "camera": list(self._parts.cameras)}.get(kind.part, [])
        if target is not None or targets:
            target = choose(f"target for {name}", target or targets[0], {each: each for each in targets})
        if variant is not None:
            choose(f"variant of {name}", variant, dict.fromkeys(kind.variants))
        with self._ledger.lock:
            if kind.seconds and (seconds is None or kind.seconds == INSTANT):
                seconds = self._random.uniform(*kind.seconds) / self._options.speed
            if variant is None and kind.variants:
                variant = self._random.choice(kind.variants)
            self._ledger.take(name, target)
            fault = Fault(name, time.monotonic(), seconds, target, variant)
            if kind.part == "camera":
                self._strike_camera(fault, self._parts.cameras[str(target)])
            else:
                self._strike_light(fault)
                self._strike_link(fault)
            self._ledger.begin(fault)
            if name == "gateway_reboot":  # Only now, since a hub stays down for as long as the ledger has the fault.
                self._parts.forget_sessions()

    def roll(self, lamp: str) -> None:
        """A lamp has been sent a new setting, so a fault may be on its way."""
        if not self._options.faults:
            return  # So that a fault which is fired by hand does not depend on how many commands came before.
        with self._ledger.lock:
            if self._random.random() < self._options.faults and not (self._ledger.active or self._coming):
                self._coming = threading.Timer(self._random.random() / self._options.speed, self._fire_any, [lamp])
                self._coming.start()

    def heal(self) -> None:
        with self._ledger.lock:
            if self._coming:
                self._coming.cancel()
            self._coming = None
            self._ledger.heal()

    def _fire_any(self, lamp: str) -> None:
        with self._ledger.lock:
            if self._coming is not threading.current_thread():
                return
            self._coming = None
            if self._ledger.active:
                return
            streaming = [name for name, camera in self._parts.cameras.items() if camera.streaming]
            absent = {"camera": not streaming, "sensor": not self._parts.port}
            name = self._random.choice([name for name, kind in KINDS.items() if not absent.get(kind.part)])
            kind = KINDS[name]
            target = self._random.choice(streaming) if kind.part == "camera" else lamp if kind.part == "lamp" else None
            # A run that never sends a colour would otherwise leave `wrong_color` waiting, and no other could fire.
            lapses = kind.part == "lamp" and kind.seconds is None
            self.fire(name, USUAL_S[1] / self._options.speed if lapses else None, target)

    def _strike_light(self, fault: Fault) -> None:
        room, rng, start, seconds = self._parts.room, self._random, fault.start, fault.seconds or 0
        bulb = room.bulbs[fault.target or "lamp"]
        match fault.name:
            case "unpowered_bulb":
                bulb.cut_power(start)
                fault.undo = bulb.restore_power
            case "room_light":
                lux = rng.uniform(3, 30)
                room.ceiling.set(start, lux * bands(CEILING_XY))
                fault.detail, fault.undo = f"{lux:.1f} lux", lambda now: room.ceiling.set(now, np.zeros(3))
            case "shadow" | "drift":
                if fault.name == "shadow":
                    factor, change, ramp_s = room.unshaded, -rng.uniform(0.05, 0.3), 0.1 / self._options.speed
                else:
                    factor, change, ramp_s = (
                        bulb.drift,
                        rng.choice((-1, 1)) * rng.uniform(0.05, 0.1),
                        5 / self._options.speed,
                    )
                ramp_s = min(ramp_s, seconds / 3)
                factor.move(start, ramp_s, 1 + change)
                factor.move(start + seconds - ramp_s, ramp_s, 1.0)
                fault.detail, fault.undo = f"{change:+.1%}", lambda now: factor.move(now, 0, 1.0)
            case "object_moved":
                self._parts.scene.move_object(rng.uniform(0.02, 0.04), rng)

    def _strike_camera(self, fault: Fault, camera: Camera) -> None:
        match fault.name:
            case "exposure_lock_lost":
                automatic = {models.AUTO_EXPOSURE: models.AUTOMATIC, models.AUTO_WHITE: 1}
                camera.firmware.change(automatic, reported=fault.detail == "reported")
            case "camera_nudged":
                distance = self._random.uniform(0.005, 0.02)
                camera.nudge(distance, self._random)
                fault.detail = f"{distance:.2%} of the width"
            case "camera_unplugged":
                camera.unplug()

    def _strike_link(self, fault: Fault) -> None:
        port = self._parts.port
        match fault.name:
            case "sensor_unplugged" if port:
                port.unplug()
                fault.undo = lambda now: port.plug()
            case "sensor_reset" if port:
                port.reset()


def choose[T](what: str, name: str, choices: dict[str, T]) -> T:
    if name not in choices:
        raise ValueError(f'"{name}" is no {what}; choose from: {", ".join(choices) or "none"}')
    return choices[name]
