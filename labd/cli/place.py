"""`labd place`."""

from pathlib import Path
from typing import Annotated

import typer

from labd.cli.output import AsJson, say, say_json, say_table
from labd.core.errors import InvalidError
from labd.sim.control import Control


def place(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a running `labd sim`.")],
    file: Annotated[Path | None, typer.Argument(help="A PNG or JPEG. What is transparent is cut away.")] = None,
    cm: Annotated[float | None, typer.Option(help="Its width. 7, unless --px is given.")] = None,
    px: Annotated[float | None, typer.Option(help="Its width in the pixels of --camera.")] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="X,Y", help="Its centre: in the pixels of --camera, or in cm of a scene of 60 by 33.75."),
    ] = None,
    camera: Annotated[str | None, typer.Option(metavar="NAME", help="Whose pixels --at and --px are in.")] = None,
    rotation_x: Annotated[float, typer.Option(help="Degrees that its top edge turns towards the cameras.")] = 0,
    rotation_y: Annotated[float, typer.Option(help="Degrees that its right edge turns towards them.")] = 0,
    rotation_z: Annotated[float, typer.Option(help="Degrees clockwise.")] = 0,
    name: Annotated[
        str | None, typer.Option(help="For the truth log, if not the file's. With no file, a coloured card.")
    ] = None,
    none: Annotated[bool, typer.Option("--none", help="Take away what stands there.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a patch on the virtual bench's printer, and stand it in the scene in place of any other."""
    name = name or (file.stem if file else None)
    if none == (name is not None):
        raise InvalidError("give a FILE to place, or else --none to take the print away")
    turns = {"rotation_x": rotation_x, "rotation_y": rotation_y, "rotation_z": rotation_z}
    try:
        seen = Control(folder).place(name, file, cm=cm, px=px, at=_point(at) if at else None, camera=camera, **turns)
    except ValueError as error:
        raise InvalidError(str(error)) from None
    if as_json:
        say_json(seen)
    elif not seen:
        say("The simulated scene is bare.")
    else:
        say(f"{name} stands in the simulated scene.")
        say_table(
            ["camera", "pixels per cm", "corners, clockwise from its top left"],
            [
                (key, f"{each.pixels_per_cm:.2f}", " ".join(f"{x:.1f},{y:.1f}" for x, y in each.corners))
                for key, each in seen.items()
            ],
        )


def _point(typed: str) -> tuple[float, float]:
    try:
        x, y = map(float, typed.strip("()[] ").replace(",", " ").replace(";", " ").split())
    except ValueError:
        raise InvalidError(f'--at: cannot read "{typed}"; write X,Y, such as 30,10.5') from None
    return x, y
