"""Which exposures a camera can use."""

import re
from dataclasses import dataclass

from labd_drivers.device import DeviceInfo
from labd_drivers.uvc.seam import Control

UNIT_US = 100
"""The unit of V4L2's exposure control."""

# One stop apart. A LifeCam HD-3000 accepts values in between, and is said to over-expose with them.
_STOPS = (5, 10, 20, 39, 78, 156, 312, 625, 1250, 2500, 5000, 10000, 20000)
_LIFECAM_USB_IDS = ("045e:0779", "045e:0810")


def is_lifecam(info: DeviceInfo) -> bool:
    return info.details.get("usb_id") in _LIFECAM_USB_IDS or bool(re.search(r"hd.?3000", info.model, re.IGNORECASE))


@dataclass(frozen=True)
class Exposures:
    """`control` is the device's own range, which is unknown until it has been opened."""

    fps: float
    lifecam: bool
    control: Control | None = None

    def stops_us(self) -> list[int]:
        usable = self._usable()
        if not usable:
            return []
        nearest = {
            min(usable, key=lambda value: abs(value - stop)) for stop in _STOPS if usable[0] <= stop <= usable[-1]
        }
        return [value * UNIT_US for value in sorted(nearest or {usable[0]})]

    def check(self, exposure_us: int) -> None:
        usable = [value * UNIT_US for value in self._usable()]
        if exposure_us in usable:
            return
        nearest = [us for us in usable if us < exposure_us][-1:] + [us for us in usable if us > exposure_us][:1]
        advice = f"use {' or '.join(map(str, nearest))}" if nearest else "lower fps"
        if exposure_us * self.fps > 1e6:
            raise ValueError(f"exposure {exposure_us} µs is longer than a frame at {self.fps:g} fps; {advice}")
        camera = "a LifeCam HD-3000" if self.lifecam else "this camera"
        raise ValueError(f"exposure {exposure_us} µs is not usable on {camera}; {advice}")

    def _usable(self) -> list[int]:
        control = self.control or Control("", 1, _STOPS[-1], 1, 0)
        longest = min(control.maximum, int(1e6 / UNIT_US / self.fps))
        offered = range(control.minimum, longest + 1, max(1, control.step))
        return [value for value in (_STOPS if self.lifecam else offered) if value > 0 and value in offered]
