"""Gathers the commands, and turns errors into messages."""

import sys
from collections.abc import Callable

import typer

from labd.cli import (
    assets,
    camouflage,
    conform,
    demo,
    gap,
    init,
    local,
    pair,
    patch,
    place,
    results,
    rig,
    runs,
    scenes,
    schedules,
    sim,
    store,
    study,
    tokens,
    twin,
)
from labd.core.errors import LabdError

app = typer.Typer(
    help="Measure how an object detector's confidence responds to light.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_PANELS: dict[str, list[Callable[..., None]]] = {
    "On this machine": [demo.demo, sim.sim, place.place, init.init, conform.conform, local.serve, local.restore],
    "The rig": [rig.status, rig.rigs, rig.doctor, rig.calibrate, rig.setup],
    "Runs": [
        runs.run,
        runs.runs,
        runs.pause,
        runs.resume,
        runs.cancel,
        runs.confirm,
        runs.redo,
        runs.move,
        runs.rescore,
    ],
    "Results": [
        results.report,
        results.export,
        gap.imitate,
        gap.compare,
        camouflage.camouflage,
        assets.assets,
        assets.download,
    ],
    "The store": [runs.tag, store.backup, store.verify, store.delete],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)
app.add_typer(pair.app, name="pair", rich_help_panel="On this machine")
app.add_typer(twin.app, name="twin", rich_help_panel="On this machine")
app.add_typer(patch.app, name="patch", rich_help_panel="Results")
app.add_typer(study.app, name="study", rich_help_panel="Results")
app.add_typer(scenes.app, name="scene", rich_help_panel="The rig")
app.add_typer(schedules.app, name="schedule", rich_help_panel="Runs")
app.add_typer(tokens.app, name="token", rich_help_panel="The store")


def main() -> None:
    try:
        app(prog_name="labd")
    except (LabdError, OSError) as error:
        sys.exit(f"error: {error}")
