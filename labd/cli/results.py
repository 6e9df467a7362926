"""Commands that take a run's results away."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from labd.cli.output import say
from labd.cli.runs import RunId
from labd.client import Lab

Partial = Annotated[bool, typer.Option("--partial", help="Allow a run whose scoring is unfinished.")]


def report(
    run: RunId,
    out: Annotated[Path | None, typer.Option("--out", "-o", show_default="run-RUN.html")] = None,
    figures: Annotated[Path | None, typer.Option(metavar="DIR", help="Also save each figure here.")] = None,
    format: Annotated[Literal["pdf", "svg", "png"], typer.Option(help="Of the figures.")] = "pdf",
    threshold: Annotated[float | None, typer.Option(show_default="0.25")] = None,
    partial: Partial = False,
) -> None:
    """Write a run's report, as one HTML file."""
    found, out = Lab().run(run), out or Path(f"run-{run}.html")
    out.write_text(found.report(partial, threshold), encoding="utf-8")
    say(f"Wrote {out}")
    if figures:
        figures.mkdir(parents=True, exist_ok=True)
        for name in found.figures():
            found.figure(name, partial, threshold).savefig(file := figures / f"{name}.{format}", dpi=200)
            say(f"Wrote {file}")


def export(
    run: RunId,
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", show_default="run-RUN")] = None,
    images: Annotated[bool, typer.Option(help="Include the frames' images.")] = True,
    partial: Partial = False,
) -> None:
    """Write a run as a folder that stands alone: tables, frames, COCO annotations, report and provenance."""
    Lab().run(run).export(folder := folder or Path(f"run-{run}"), images, partial)
    say(f"Wrote {folder}/")
