"""`labd patch`. With local files alone, neither command needs a daemon."""

from pathlib import Path
from typing import Annotated

import typer

from labd.cli.output import AsJson, say, say_json, say_table
from labd.client import Lab
from labd.core.assets import asset_id, is_stored
from labd.core.errors import InvalidError
from labd.core.schema import validate
from labd.patches.colors_schema import Colors, Where
from labd.patches.printing_order import Order

app = typer.Typer(help="Print a patch, and compare it with its photo.", no_args_is_help=True)


@app.command("print")
def print_patches(
    patches: Annotated[
        list[str], typer.Argument(metavar="PATCH...", help="Files, asset:ID, or a patch run as run:ID.")
    ],
    cm: Annotated[list[str], typer.Option("--cm", metavar="WIDTH", help="Repeat for more sizes.")],
    out: Annotated[Path, typer.Option("--out", "-o")] = Path("patch.pdf"),
    paper: Annotated[str, typer.Option(help="a5 to a0, letter, legal, tabloid, or cm such as 61x91.")] = "a4",
    noise: Annotated[bool, typer.Option("--noise", help="Add a noise control for each.")] = False,
    seed: Annotated[int | None, typer.Option(help="Of the noise.", show_default="a patch run's own, or 0")] = None,
    name: Annotated[str | None, typer.Option(help="To print in place of the file's name.")] = None,
) -> None:
    """Write a PDF with each patch at each width, rulers and crop marks. One that is too large is tiled."""
    order = validate(Order, {"cm": cm, "paper": paper, "noise": noise, "seed": seed, "name": name})
    _check_outputs(patches, {"--out": (out, ("pdf",))})
    if any(map(is_stored, patches)):
        document = Lab().patches.pdf(*patches, **order.model_dump())
    else:
        from labd.patches.printing import pdf
        from labd.patches.printing_files import Named

        document = pdf([Named.of(Path(each)) for each in patches], order)
    out.write_bytes(document)
    say(f"Wrote {out}. Print it at 100 % (actual size), and measure both rulers.")


@app.command()
def colors(
    patch: Annotated[str, typer.Argument(help="The original: a file, asset:ID or run:ID.")],
    photo: Annotated[str, typer.Argument(help="A file, asset:ID or frame:ID.")],
    corners: Annotated[
        str | None, typer.Option(metavar='"X,Y X,Y X,Y X,Y"', help="In any order.", show_default="found in the photo")
    ] = None,
    as_given: Annotated[
        bool, typer.Option("--as-given", help="The corners go clockwise from the patch's top left; do not check them.")
    ] = False,
    out: Annotated[Path, typer.Option("--out", "-o", help="The figure: PNG, SVG or PDF.")] = Path("colors.png"),
    rectified: Annotated[Path, typer.Option(help="The patch as photographed.")] = Path("photographed.png"),
    as_json: AsJson = False,
) -> None:
    """Compare the HSV and RGB distributions of a patch and of its photo, and save the photo rectified."""
    where, format = validate(Where, {"corners": corners, "as_given": as_given}), out.suffix[1:].lower()
    _check_outputs([patch, photo], {"--out": (out, ("png", "svg", "pdf")), "--rectified": (rectified, ("png",))})
    if is_stored(patch) or is_stored(photo):
        lab = Lab()
        found = lab.patches.colors(patch, photo, where.corners, as_given, format)
        png, figure = (lab.asset_bytes(asset_id(str(each))) for each in (found.rectified, found.figure))
    else:
        from labd.patches.colors import analyse
        from labd.patches.printing_files import Named

        made = analyse(Named.of(Path(patch)), Named.of(Path(photo)), where, format)
        found, png, figure = made.colors, made.rectified_png, made.figure
    out.write_bytes(figure)
    rectified.write_bytes(png)
    if as_json:
        say_json(found)
    else:
        _say_colors(found)
        say(f"Wrote {out} and {rectified}" + (f", which is also {found.rectified}." if found.rectified else "."))


def _check_outputs(inputs: list[str], outputs: dict[str, tuple[Path, tuple[str, ...]]]) -> None:
    taken = {Path(each).resolve() for each in inputs}
    for option, (file, formats) in outputs.items():
        if file.suffix[1:].lower() not in formats:
            raise InvalidError(f"{option}: {file} must end in .{' or .'.join(formats)}")
        if file.resolve() in taken:
            raise InvalidError(f"{option}: {file} is already one of this command's files; choose another name")
        if not file.parent.is_dir():
            raise InvalidError(f"{option}: there is no folder {file.parent}")
        taken.add(file.resolve())


def _say_colors(found: Colors) -> None:
    say(f"{'SIMULATED: ' * found.simulated}{found.patch} in {found.photo}")
    fit = "" if found.match is None else f", match {found.match:.2f}"
    say(f"Corners {' '.join(f'{x:.1f},{y:.1f}' for x, y in found.corners)}{fit}; {found.clipped:.1%} clipped")
    rows = (
        [f"{cell:.1f}" if isinstance(cell, float) else "–" if cell is None else cell for cell in row.values()]
        for row in found.rows()
    )
    say_table(["channel", "unit", "original", "s.d.", "photo", "s.d.", "shift", "distance"], rows)
