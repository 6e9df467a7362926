"""Locks every control that changes the picture. They go by id, since kernels have renamed them."""

import errno
from contextlib import suppress
from enum import IntEnum

from labd_drivers.uvc.exposure import UNIT_US
from labd_drivers.uvc.seam import Control, VideoDevice
from labd_drivers.uvc.settings import UvcSettings


class Id(IntEnum):
    """In the order of writing: a value is refused or ignored while its automatic mode is on."""

    auto_exposure = 0x009A0901
    dynamic_framerate = 0x009A0903
    auto_white_balance = 0x0098090C
    auto_gain = 0x00980912
    auto_hue = 0x00980919
    auto_focus = 0x009A090C
    backlight_compensation = 0x0098091C
    power_line_frequency = 0x00980918
    brightness = 0x00980900
    contrast = 0x00980901
    saturation = 0x00980902
    hue = 0x00980903
    gamma = 0x00980910
    sharpness = 0x0098091B
    zoom = 0x009A090D
    pan = 0x009A0908
    tilt = 0x009A0909
    focus = 0x009A090A
    white_balance_k = 0x0098091A
    gain = 0x00980913
    exposure_us = 0x009A0902


_MANUAL, _APERTURE_PRIORITY = 1, 3
_POWER_LINE_MENU = {None: None, 0: 0, 50: 1, 60: 2}
_AUTOMATICS = (Id.dynamic_framerate, Id.auto_white_balance, Id.auto_gain, Id.auto_hue, Id.auto_focus)
_TRIES = 3


def targets(offered: dict[int, Control], settings: UvcSettings, exposure_us: int) -> dict[Id, int]:
    """The value for each control that the camera has. Raises `ValueError` for settings that it cannot follow."""
    # Defaults are written too, because another program's values stay in the camera until it is unplugged.
    values = {control: offered[control].default for control in Id if control in offered}
    values |= {control: 0 for control in _AUTOMATICS if control in offered}
    if Id.backlight_compensation in offered:
        values[Id.backlight_compensation] = offered[Id.backlight_compensation].minimum
    chosen = {Id.gain: settings.gain, Id.focus: settings.focus}
    chosen[Id.power_line_frequency] = _POWER_LINE_MENU[settings.power_line_hz]
    if Id.white_balance_k in offered:
        chosen[Id.white_balance_k] = settings.white_balance_k
    for control, value in chosen.items():
        if value is not None:
            values[control] = _in_range(control, offered.get(control), value)
    if not settings.exposure_locked:
        return {
            control: value for control, value in values.items() if control not in (Id.auto_exposure, Id.exposure_us)
        }
    if Id.auto_exposure not in offered or Id.exposure_us not in offered:
        raise ValueError(
            "its exposure cannot be locked, so its pictures would not follow the light; "
            "use another camera, or accept that with exposure_locked = false"
        )
    return values | {Id.auto_exposure: _MANUAL, Id.exposure_us: exposure_us // UNIT_US}


def _in_range(control: Id, offered: Control | None, value: int) -> int:
    if offered is None:
        raise ValueError(f"it has no {control.name} control; leave that setting out")
    if value not in range(offered.minimum, offered.maximum + 1, max(1, offered.step)):
        usable = f"{offered.minimum} to {offered.maximum} in steps of {offered.step}"
        raise ValueError(f"{control.name} {value} is not usable; use {usable}")
    return value


def write(device: VideoDevice, values: dict[Id, int], *, first: bool) -> bool:
    """Write and read back; raises `ValueError` if a value does not hold. Returns whether an automatic mode was on."""
    automatic = any(device.get(key) != values[key] for key in (Id.auto_exposure, *_AUTOMATICS) if key in values)
    if first and Id.auto_exposure in values:
        # Some cameras heed manual mode only on a change to it. Others do not offer this mode.
        with suppress(OSError):
            device.set(Id.auto_exposure, _APERTURE_PRIORITY)
    for _ in range(_TRIES):
        for control, value in values.items():
            try:
                device.set(control, value)
            except OSError as error:
                # A refusal is judged by the value that is read back.
                if error.errno not in (errno.EACCES, errno.EINVAL, errno.ERANGE):
                    raise
        found, wanted = read(device, list(values)), named(values)
        if found == wanted:
            return automatic
    wrong = ", ".join(
        f"{name} reads {found[name]}, not {value}" for name, value in wanted.items() if found[name] != value
    )
    raise ValueError(f"its controls do not hold ({wrong}); use values that it keeps, and close other camera programs")


def read(device: VideoDevice, controls: list[Id]) -> dict[str, int]:
    return named({control: device.get(control) for control in controls})


def named(values: dict[Id, int]) -> dict[str, int]:
    return {control.name: value * (UNIT_US if control is Id.exposure_us else 1) for control, value in values.items()}
