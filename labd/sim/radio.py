"""The way from a hub to one bulb. What the bulb makes of a command does not show in the hub's answer."""

import math
import random
import time
from dataclasses import replace
from typing import Any

from labd.sim.bulb import LATENCY_S, Bulb, Command
from labd.sim.ledger import Ledger
from labd.sim.truth import TrueCommand, TruthLog
from labd_drivers.colors import PRESETS

NOTICES_SILENCE_S = 3


class Radio:
    def __init__(self, name: str, bulb: Bulb, ledger: Ledger, log: TruthLog, speed: float, seed: int) -> None:
        self.name, self._bulb, self._ledger, self._log, self._speed = name, bulb, ledger, log, speed
        self._random = random.Random(f"{seed} {name}")
        self.first_level = round(bulb.level.at(time.monotonic()))
        self._missed_at = math.inf

    def reachable(self) -> bool:
        """As a hub believes that finds out only from a command that fails."""
        now = time.monotonic()
        return self._bulb.powered.at(now) or now < self._missed_at

    def ask_level(self) -> int | None:
        """None if the bulb does not answer."""
        now = time.monotonic()
        return round(self._bulb.level.at(now)) if self._bulb.powered.at(now) else None

    def send(self, command: Command | None, body: dict[str, Any]) -> TrueCommand:
        """`body` is what the hub was sent, for the log. It made no command of it if `command` is None."""
        now = time.monotonic()
        arrival = now + self._random.uniform(*LATENCY_S) / self._speed
        outcome = self._deliver(command, arrival) if command else "nothing to do"
        noticed_at = now + NOTICES_SILENCE_S / self._speed
        self._missed_at = min(self._missed_at, noticed_at) if outcome == "unpowered" else math.inf
        self._log.write(sent := TrueCommand(self.name, now, arrival, body, outcome))
        return sent

    def _deliver(self, command: Command, arrival: float) -> str:
        # Switching on a bulb that is on changes nothing, so the fault would be wasted on it.
        idle = command == Command(on=True) and self._bulb.level.at(arrival) > 0
        if not idle and self._ledger.take("ignored_command", self.name):
            return "ignored_command"
        if command.xy and self._ledger.take("wrong_color", self.name):
            others = [preset.xy for preset in PRESETS.values() if math.dist(preset.xy, command.xy) > 0.05]
            self._bulb.receive(replace(command, xy=self._random.choice(others)), arrival)
            return "wrong_color"
        return self._bulb.receive(command, arrival)
