"""A hand on a running bench, for tests."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labd.sim.wire import Line

SOCKET = "control.sock"


@dataclass(frozen=True)
class State:
    """`level` (percent) and `color` (CIE xy) are the main lamp's; `lux` and `xy` are of all the light at the sensor."""

    level: float
    color: tuple[float, float] | None
    lux: float
    xy: tuple[float, float]
    faults: list[str]
    placed: str | None


@dataclass(frozen=True)
class Seen:
    """A print in one camera's frame, whose first pixel covers 0 to 1."""

    corners: list[tuple[float, float]]
    """The print's own top left, top right, bottom right and bottom left."""
    pixels_per_cm: float


class Control:
    """Each call blocks until it has taken effect. One that makes no sense raises `ValueError`."""

    def __init__(self, folder: Path | str) -> None:
        self._path = Path(folder) / SOCKET

    def fire(
        self, name: str, seconds: float | None = None, camera: str | None = None, variant: str | None = None
    ) -> None:
        """Start a fault now. `seconds` is real time; None gives the fault's usual duration."""
        self._call("fire", name, seconds, camera, variant)

    def heal(self) -> None:
        """End every fault. What was nudged or moved stays where it is."""
        self._call("heal")

    def set_lamp(self, level_percent: float, color_name: str = "warm-white") -> None:
        """Set the main lamp by hand, at once. The gateway does not learn of it."""
        self._call("set_lamp", level_percent, color_name)

    def place(
        self,
        name: str | None,
        file: Path | str | None = None,
        *,
        cm: float | None = None,
        px: float | None = None,
        at: tuple[float, float] | None = None,
        camera: str | None = None,
        rotation_x: float = 0,
        rotation_y: float = 0,
        rotation_z: float = 0,
    ) -> dict[str, Seen]:
        """Stand a print of a PNG or JPEG file in the scene, in place of any other. Says how each camera sees it.

        A name alone is a coloured card, and None takes it away. The print is 7 cm wide, or `cm`, or `px` in the frame
        of `camera`. Its centre `at` is in that camera's pixels, or with no camera in cm from the top left corner of the
        scene, which is 60 by 33.75. In degrees, `rotation_z` turns it clockwise, then `rotation_x` brings its top edge
        towards the cameras, and then `rotation_y` its right edge.
        """
        if name is None:
            self._call("clear")
            return {}
        path, turns = file and str(Path(file).resolve()), [rotation_x, rotation_y, rotation_z]
        sizes = [None if size is None else float(size) for size in (cm, px)]
        centre = None if at is None else [float(at[0]), float(at[1])]
        seen = self._call("place", name, path, *sizes, centre, camera, [float(turn) for turn in turns])
        return {key: Seen([(x, y) for x, y in corners], per_cm) for key, (corners, per_cm) in seen.items()}

    def state(self) -> State:
        state = self._call("state")
        return State(**state | {"color": state["color"] and tuple(state["color"]), "xy": tuple(state["xy"])})

    @property
    def security_code(self) -> str:
        return str(self._call("security_code"))

    def _call(self, method: str, *arguments: object) -> Any:
        with closing(Line(self._path)) as line:
            return line.call(method, *arguments)
