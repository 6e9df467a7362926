"""Which faults are in force. The devices ask, and behave accordingly."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from labd.sim.truth import TrueFault, TruthLog


@dataclass(eq=False)
class Fault:
    name: str
    start: float
    seconds: float | None
    """None if it lasts until the client does something."""
    target: str | None = None
    detail: str | None = None
    undo: Callable[[float], None] | None = None


class Ledger:
    def __init__(self, log: TruthLog) -> None:
        self._log = log
        self.lock = threading.RLock()
        self._timers: dict[Fault, threading.Timer] = {}
        self.active: tuple[Fault, ...] = ()

    def begin(self, fault: Fault) -> None:
        with self.lock:
            self.active += (fault,)
            if fault.seconds == 0:
                self.end(fault)
            elif fault.seconds is not None:
                self._timers[fault] = threading.Timer(fault.seconds, self.end, [fault])
                self._timers[fault].start()

    def find(self, name: str, target: str | None = None) -> Fault | None:
        return next((fault for fault in self.active if fault.name == name and target in (None, fault.target)), None)

    def take(self, name: str, target: str | None = None) -> bool:
        """End a fault, and say whether it was in force."""
        with self.lock:
            if fault := self.find(name, target):
                self.end(fault)
            return fault is not None

    def end(self, fault: Fault) -> None:
        with self.lock:
            if fault not in self.active:
                return
            if timer := self._timers.pop(fault, None):
                timer.cancel()
            now = time.monotonic()
            if fault.undo:
                fault.undo(now)
            self._log.write(TrueFault(fault.name, fault.start, now, fault.target, fault.detail))
            self.active = tuple(other for other in self.active if other is not fault)

    def heal(self) -> None:
        with self.lock:
            for fault in self.active:
                self.end(fault)
