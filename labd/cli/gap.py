"""Commands about the gap between physical and digital results."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from labd.cli.output import AsJson, say, say_json, say_table
from labd.cli.results import Partial
from labd.cli.runs import RunId, say_state
from labd.client import Lab
from labd.core.runs import State


class Method(StrEnum):
    PLAIN = "plain"
    MATCHED = "matched"
    TWIN = "twin"


def imitate(
    run: RunId,
    method: Annotated[
        list[Method] | None, typer.Option(help="Repeat it for several.", show_default="all three")
    ] = None,
    patch: Annotated[
        list[str] | None, typer.Option(metavar="[NAME=]FILE", help="Paste this, in place of the photographed patch.")
    ] = None,
    twin: Annotated[
        str | None, typer.Option(help="A twin run, asset:ID or a file.", show_default="fitted from the run itself")
    ] = None,
    network: Annotated[bool, typer.Option("--network", help="Match by the paper's network, not directly.")] = False,
    camera: str | None = None,
    pixels_per_cm: Annotated[float | None, typer.Option(help="For --patch.", show_default="the scene's")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Follow them; exit with 1 unless all complete.")] = False,
    as_json: AsJson = False,
) -> None:
    """Queue a physical run's digital counterpart by each method."""
    physical = Lab().run(run)
    patches = [{"name": each.rpartition("=")[0] or None, "file": each.rpartition("=")[2]} for each in patch or ()]
    own: dict[str, dict[str, Any]] = {"twin": {"twin": twin}, "matched": {"matching": "network" if network else None}}
    started = []
    # The twin goes first, since it is the likeliest to be refused.
    for each in sorted(set(method or Method), key=lambda each: (each != Method.TWIN, each != Method.PLAIN)):
        started.append(
            physical.imitate(
                each.value, patches=patches, camera=camera, pixels_per_cm=pixels_per_cm, **own.get(each, {})
            )
        )
    for counterpart in started:
        if wait:
            counterpart.follow(progress=not as_json)
        if not as_json:
            say_state(counterpart)
    say_json(started) if as_json else say(f"To compare: labd compare {run} {' '.join(str(r.id) for r in started)}")
    if wait and any(each.state is not State.COMPLETED for each in started):
        raise typer.Exit(1)


def compare(
    physical: int,
    digital: list[int],
    out: Annotated[Path | None, typer.Option("--out", "-o", show_default="compare-PHYSICAL.html")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save every row.")] = None,
    threshold: Annotated[float | None, typer.Option(show_default="0.25")] = None,
    partial: Partial = False,
    as_json: AsJson = False,
) -> None:
    """Set a physical run beside its digital counterparts, and write a page with the pictures side by side."""
    lab, options = Lab(), {"threshold": threshold, "partial": partial}
    if csv:
        csv.write_bytes(lab.compared("csv", physical, *digital, **options))
    if out or not as_json:
        out = out or Path(f"compare-{physical}.html")
        out.write_text(lab.comparison_report(physical, *digital, **options), encoding="utf-8")
    if as_json:
        typer.echo(lab.compared("json", physical, *digital, **options), nl=False)
        return
    from labd.figures.comparison_summary import tabulate_errors  # With pandas, which is slow to import.

    table = lab.compare(physical, *digital, **options)
    say("SIMULATED, on both sides." if table.physical_simulated.any() else "The digital side is SIMULATED.")
    errors = tabulate_errors(table)
    for warning in errors.warnings:
        say(warning)
    say_table(errors.header, errors.rows)
    say(errors.explanation)
    say(f"Wrote {' and '.join(map(str, filter(None, (out, csv))))}")
