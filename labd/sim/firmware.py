"""A camera's controls. What it reports of them need not be what its sensor does."""

import errno
import threading
import time

from labd.sim import models
from labd.sim.models import AUTO_EXPOSURE, AUTO_WHITE, AUTOMATIC, MANUAL, Model
from labd.sim.timeline import Steps

GOVERNED_BY = {
    models.EXPOSURE: (AUTO_EXPOSURE, AUTOMATIC),
    models.WHITE_KELVIN: (AUTO_WHITE, 1),
    models.FOCUS: (models.AUTO_FOCUS, 1),
}

Values = dict[int, int]


def is_automatic(values: Values) -> bool:
    return values[AUTO_EXPOSURE] == AUTOMATIC or values[AUTO_WHITE] == 1


class Firmware:
    def __init__(self, model: Model) -> None:
        self._controls, self._needs_mode_change = model.controls, model.needs_mode_change
        self._awaits_mode_change = False
        self._lock = threading.Lock()
        self.defaults = {number: control.default for number, control in model.controls.items()}
        self._reported = dict(self.defaults)
        self.actual = Steps(self.defaults)

    def get(self, control: int) -> int:
        if control not in self._controls:
            raise OSError(errno.EINVAL, f"the camera has no control {control:#010x}")
        return self._reported[control]

    def set(self, control: int, value: int) -> None:
        self.get(control)
        limits = self._controls[control]
        if control == AUTO_EXPOSURE and value not in (MANUAL, AUTOMATIC):
            raise OSError(errno.EINVAL, f"{limits.name} has no mode {value}")
        if control in GOVERNED_BY and self.get(GOVERNED_BY[control][0]) == GOVERNED_BY[control][1]:
            raise OSError(errno.EACCES, f"{limits.name} is inactive while its automatic mode is on")
        if control == AUTO_EXPOSURE:
            if self._awaits_mode_change and value == self.get(control):
                return
            self._awaits_mode_change = False
        # As the kernel does, take the nearest value that there is.
        steps = round((min(max(value, limits.minimum), limits.maximum) - limits.minimum) / limits.step)
        self.change({control: limits.minimum + steps * limits.step}, reported=True)

    def forget_exposure(self) -> None:
        self._awaits_mode_change = self._needs_mode_change
        self.change({AUTO_EXPOSURE: AUTOMATIC}, reported=False)

    def change(self, values: Values, reported: bool) -> None:
        with self._lock:
            now = time.monotonic()
            self.actual.set(now, self.actual.at(now) | values)
            if reported:
                self._reported |= values
