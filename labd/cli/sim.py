"""`labd sim`."""

from pathlib import Path
from typing import Annotated

import typer

from labd.sim.options import BenchError, HubKind, Options, SensorKind


def sim(
    folder: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False, help="Gets labd.toml and the truth log.")],
    photo: Annotated[Path | None, typer.Option(help="What the cameras look at.")] = None,
    speed: Annotated[float, typer.Option(help="Divides every delay.")] = 1.0,
    faults: Annotated[float, typer.Option(metavar="RATE", help="The chance of a fault at each new setting.")] = 0.0,
    seed: Annotated[int, typer.Option(help="Seeds the delays, the noise and the faults.")] = 0,
    small: Annotated[bool, typer.Option("--small", help="Small, fast cameras, for tests.")] = False,
    sensor: Annotated[SensorKind, typer.Option(help="The lux sensor.")] = "bh1750",
    sensor_period: Annotated[float, typer.Option(help="Seconds between its readings, at speed 1.")] = 0.2,
    spectral_error: Annotated[
        bool, typer.Option("--spectral-error", help="Let it misread coloured light, as cheap ones do.")
    ] = False,
    lamps: Annotated[int, typer.Option(help='1, or 2 to add the lamp "fill".')] = 1,
    hub: Annotated[HubKind, typer.Option(help="What the bulb is reached through.")] = "tradfri",
) -> None:
    """Run a virtual bench, with a bulb, a lux sensor and two cameras, until stopped."""
    from labd.sim.bench import run
    from labd.sim.folder import SETTINGS

    def announce(greeting: str) -> None:
        typer.echo(greeting)
        typer.echo(f"Ready. Drive the bench with: labd serve --config {folder / SETTINGS}")

    try:
        options = Options(photo, speed, faults, seed, small, sensor, sensor_period, spectral_error, lamps, hub)
        run(folder, options, announce)
    except (BenchError, OSError) as error:
        typer.echo(f"labd sim: {error}", err=True)
        raise typer.Exit(1) from None
