"""The bulb: what it does with the commands that reach it, and the light that it gives at any moment."""

import math
import threading
from dataclasses import dataclass

import numpy as np

from labd.sim.photometry import TOP_LEVEL, dimmed, full_output
from labd.sim.timeline import Ramps, Steps, Vector
from labd_drivers.colors import PRESETS, Chromaticity

LATENCY_S = (0.1, 0.4)
FADE_S = 0.5
SWITCH_ON_S = 1.0
WARM_UP_S = 600
DROOP_WHEN_HOT = np.array([0.032, 0.013, 0.01])
WARM_WHITE = PRESETS["warm-white"].xy


@dataclass(frozen=True)
class Command:
    """None leaves that part alone. `dark` is a colour that gives no light."""

    on: bool | None = None
    level: int | None = None
    xy: Chromaticity | None = None
    dark: bool = False
    transition_s: float = 0


class Bulb:
    def __init__(self, level: int, speed: float) -> None:
        self._speed = speed
        self._lock = threading.Lock()
        self._on, self._on_level = level > 0, level or TOP_LEVEL
        self._awake_at = self._last_arrival = -math.inf
        self._color: Ramps[Vector] = Ramps(full_output(WARM_WHITE))
        self._warming = Steps((math.inf, 0.0, 0.0))
        self.level: Ramps[float] = Ramps(float(level))
        self.drift: Ramps[float] = Ramps(1.0)
        self.powered = Steps(True)

    def light(self, time: float) -> Vector:
        share = dimmed(self.level.at(time)) * self.drift.at(time) * self.powered.at(time)
        light: Vector = self._color.at(time) * (share - share * self._heat(time) * DROOP_WHEN_HOT)
        return light

    def color(self, time: float) -> Vector:
        return self._color.at(time)

    def receive(self, command: Command, arrival: float) -> str:
        """Plan what the command will do when it arrives, and say what became of it."""
        with self._lock:
            # The radio keeps commands in order.
            at = self._last_arrival = max(arrival, self._last_arrival)
            if not self.powered.at(at):
                return "unpowered"
            if self._color.moving(at):
                return "ignored during a colour fade"
            fade_s = max(FADE_S, command.transition_s) / self._speed
            if command.xy is None:
                self._dim(command, at, fade_s)
                return "obeyed"
            outcome = self._dim_beside_color(command, at, fade_s)
            if not self._on:
                return "colour lost while off"
            self._color.move(at, fade_s, full_output(command.xy) * (not command.dark))
            return outcome

    def force(self, level: int, xy: Chromaticity, now: float) -> None:
        """Jump to a setting without the gateway, forgetting any command that is on its way."""
        with self._lock:
            self._on, self._on_level = level > 0, level or self._on_level
            self._awake_at = self._last_arrival = now
            self._color.move(now, 0, full_output(xy))
            self._head_for(level, now, 0)

    def cut_power(self, now: float) -> None:
        self.powered.set(now, False)
        self.force(0, WARM_WHITE, now)

    def restore_power(self, now: float) -> None:
        self.force(TOP_LEVEL, WARM_WHITE, now)
        self.powered.set(now, True)

    def _dim_beside_color(self, command: Command, at: float, fade_s: float) -> str:
        if command.level is not None and command.transition_s > 0:
            return "level dropped beside a colour and a transition"
        if command.level is not None or command.on is not None:
            self._dim(command, at, fade_s)
        elif self._on and (self.level.moving(at) or at < self._awake_at):
            self._on_level = max(round(self.level.at(at)), 1)
            self._head_for(self._on_level, at, 0)
            return "cut a level fade short"
        return "obeyed"

    def _dim(self, command: Command, at: float, fade_s: float) -> None:
        was_on = self._on
        self._on_level = command.level or self._on_level
        if command.on is False or command.level == 0:
            self._on, self._awake_at = False, at
        elif command.on or command.level:
            self._on = True
        if self._on and not was_on:
            self._awake_at = at + SWITCH_ON_S / self._speed
        if command.level is None:
            fade_s = FADE_S / self._speed
        self._head_for(self._on_level if self._on else 0, max(at, self._awake_at), fade_s)

    def _head_for(self, level: int, start: float, fade_s: float) -> None:
        self.level.move(start, fade_s, float(level))
        self._warming.set(start, (start, self._heat(start), dimmed(level)))

    def _heat(self, time: float) -> float:
        """0 when cold, and 1 after a long time at full power."""
        since, heat, power = self._warming.at(time)
        return power + (heat - power) * math.exp(-max(time - since, 0) * self._speed / WARM_UP_S)
