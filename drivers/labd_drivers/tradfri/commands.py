"""What to send for a level or a colour."""

from pytradfri.command import Command
from pytradfri.device.light_control import LightControl

from labd_drivers import gamut
from labd_drivers.colors import PRESETS, Color, Preset


def check(color: Color) -> None:
    if isinstance(color, Preset) and color not in PRESETS.values():
        raise ValueError(f"{color} is not one of the gateway's presets, and would come out as warm-glow")
    gamut.check_bulb(color)


def set_level(control: LightControl, step: int) -> Command[None]:
    if step == 0:
        return control.set_values({"5850": 0, "5712": 0})
    dimmer = control.set_dimmer(step, transition_time=0)
    return control.combine_commands([control.set_state(True), dimmer])


def set_color(control: LightControl, color: Color) -> Command[None]:
    """Never by hue and saturation, which can turn red into blue, nor by mireds, which some colour bulbs ignore."""
    if isinstance(color, Preset):
        return control.set_hex_color(color.hex, transition_time=0)
    x, y = color.xy
    return control.set_xy_color(round(x * 65536), round(y * 65536), transition_time=0)
