"""`labd twin`. It needs no daemon."""

import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labd.cli.output import AsJson, say, say_json, say_table
from labd.core.errors import InvalidError
from labd.core.factors import Values, describe, parse_number
from labd.core.schema import spelling
from labd.labels.text import about

if TYPE_CHECKING:
    from labd.core.twins import TwinFacts

app = typer.Typer(help="Fit a measured twin from photos, and render it.", no_args_is_help=True)
TwinFile = Annotated[Path, typer.Argument(help="From `labd twin fit`, or a twin run's asset.")]
Settings = Annotated[list[str] | None, typer.Option("--set", help="NAME=VALUE, once for each light.")]
Degrees = Annotated[float, typer.Option(min=-360, max=360, help="Of the patch, in degrees.")]
_PICTURES = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}


@app.command()
def fit(
    sheet: Annotated[Path, typer.Argument(help="A CSV: a column `file`, and one for each lamp with its amount.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The twin's file.")],
    width: Annotated[int | None, typer.Option(min=16, help="Scale down to this.", show_default="2 megapixels")] = None,
    as_json: AsJson = False,
) -> None:
    """Recover the camera's curve and each light's part of every pixel, from photos of a still scene."""
    photos, files = import_module("labd.twin.photos"), import_module("labd.twin.files")
    rows = photos.read_sheet(sheet)
    _check_output(output, [sheet, *(file for _, own in rows for file in own)])
    header, responses = photos.fit(rows, width)
    output.write_bytes(files.packed(header, responses))
    if not as_json:
        say(f"Wrote {output}")
    _show(header.facts, as_json)


@app.command()
def render(
    file: TwinFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The picture, as in out.png.")],
    settings: Settings = None,
    noise: Annotated[bool, typer.Option("--noise", help="Add the camera's noise and JPEG.")] = False,
    seed: Annotated[int | None, typer.Option(min=0, help="Of the noise, which it turns on.")] = None,
    patch: Annotated[Path | None, typer.Option(help="A picture to print and stand in the scene.")] = None,
    size: Annotated[str, typer.Option(help="The patch's width: pixels, or a share of the picture's.")] = "25%",
    at: Annotated[str, typer.Option(help="Its centre as X,Y: pixels, or shares.")] = "50%,50%",
    rotation_x: Degrees = 0,
    rotation_y: Degrees = 0,
    rotation_z: Degrees = 0,
) -> None:
    """Draw the scene under any light. A lamp of the photos that is not set is off, unless none is set."""
    from PIL import Image

    if output.suffix.lower() not in _PICTURES:
        raise InvalidError(f"{output.name}: end the picture's name in one of {', '.join(_PICTURES)}")
    _check_output(output, [file, *filter(None, [patch])])
    if len(centre := [_length("--at", part) for part in at.split(",")]) != 2:
        raise InvalidError("--at: give the centre as X,Y, as in 640,360 or 50%,50%")
    placed = patch, _length("--size", size), centre, [rotation_x, rotation_y, rotation_z]
    setting, seed = _setting(settings or []), 0 if noise and seed is None else seed
    pixels, extrapolation = import_module("labd.twin.commands").rendered(file, setting, seed, *placed)
    Image.fromarray(pixels).save(output, _PICTURES[output.suffix.lower()], **_marked(output))
    say(f"Wrote {output} (simulated).")
    if extrapolation:
        typer.echo(f"This is an extrapolation: {extrapolation}.", err=True)


@app.command()
def proof(
    file: TwinFile,
    picture: Annotated[Path, typer.Argument(help="What was printed.")],
    photo: Annotated[Path, typer.Argument(help="The twin's scene with that print in it, from the same camera.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The new twin's file.")],
    settings: Settings = None,
) -> None:
    """Learn how prints look in the scene, from a photo of one. --set gives the photo's light."""
    _check_output(output, [file, picture, photo])
    data, facts = import_module("labd.worker.proofs").from_photo(file, _setting(settings or []), picture, photo)
    output.write_bytes(data)
    say(f"Wrote {output}. {facts.verdict()}")


@app.command()
def show(file: TwinFile, as_json: AsJson = False) -> None:
    """Say what a twin can render, and its error on the settings that it held out."""
    with about(file.name):
        _show(import_module("labd.twin.files").read_header(file).facts, as_json)


def _show(facts: TwinFacts, as_json: bool) -> None:
    if as_json:
        say_json(facts)
        return
    origin = f" of run {facts.run}, camera {facts.camera}" if facts.run else ""
    bench = " (the virtual bench)" if facts.virtual else ""
    say(f"A twin of {facts.width} × {facts.height}, from {len(facts.captured)} settings{origin}{bench}.")
    if facts.setup:
        say(f"Set-up: {describe(facts.setup)}")
    say(f"It takes: {', '.join(facts.factors)}")
    say(f"Unless set: {describe(_lit(facts.reference)) or 'every lamp is off'}")
    if facts.held_out:
        rows = [
            (
                describe(_lit(each.setting, facts.captured)) or "off",
                f"{each.rms:.1f}",
                f"{each.relative:.4f}",
                each.extrapolation,
            )
            for each in facts.held_out
        ]
        say_table(["held out", "RMS of 255", "MSE / variance", "an extrapolation, since"], rows)
    say(facts.verdict())


def _lit(setting: Values, others: Sequence[Values] = ({},)) -> Values:
    """Without the lamps of a sheet that are off, and what all the `others` share."""
    own = {name: value for name, value in setting.items() if value or name.endswith(("level", "hue"))}
    return {name: value for name, value in own.items() if any(each.get(name) != value for each in others)}


def _setting(typed: list[str]) -> Values:
    setting: Values = {}
    for each in typed:
        name, _, value = (part.strip() for part in each.partition("="))
        if not name or not value:
            raise InvalidError(f'--set: cannot read "{each[:100]}"; write NAME=VALUE')
        # As a sheet's heading is read.
        if (name := re.sub(r"(?:[^\w.]|_)+", "_", spelling(name)).strip("_")) in setting:
            raise InvalidError(f"--set: {name} is given twice; keep one")
        try:
            above, _, below = value.partition("/")  # As a shutter's 1/250.
            setting[name] = float(above) / float(below or 1)
        except ValueError, ZeroDivisionError:
            setting[name] = value
    return setting


def _length(option: str, typed: str) -> tuple[float, bool]:
    with about(option):
        return parse_number(typed, 0, 1e5, "%|px"), typed.strip().endswith("%")


def _check_output(output: Path, inputs: list[Path]) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise InvalidError(f"{output} cannot be written: name a file in a folder that exists")
    if output.resolve() in {each.resolve() for each in inputs}:
        raise InvalidError(f"{output} is one of the inputs; name another file")


def _marked(output: Path) -> dict[str, object]:
    """The file itself says that it is no photo."""
    from PIL.PngImagePlugin import PngInfo

    info, words = PngInfo(), "Simulated by a labd twin"
    info.add_text("Comment", words)
    own: dict[str, dict[str, object]] = {
        "PNG": {"pnginfo": info},
        "JPEG": {"comment": words, "quality": 98, "subsampling": 0},
        "TIFF": {"description": words},
    }
    return own[_PICTURES[output.suffix.lower()]]
