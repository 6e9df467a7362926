"""Commands about the rig."""

from typing import Annotated
from urllib.parse import quote

import typer
from rich.text import Text

from labd.cli.output import AsJson, say, say_json, say_table, size, when
from labd.cli.runs import conclude, say_runs
from labd.client import Lab
from labd.client.connection import PATIENT
from labd.core.documents import read_document
from labd.core.factors import describe
from labd.core.rigs import Finding, RigStatus
from labd.core.runs import FINISHED, State

RigName = Annotated[str | None, typer.Option("--rig", help="By default the daemon's own.")]
_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def status(name: RigName = None, as_json: AsJson = False) -> None:
    """Show the rig and its queue, and a line for each other rig."""
    lab = Lab()
    rig, every = lab.rig(name), lab.rigs()
    queue = lab.runs(set(State) - FINISHED, rig=rig.name)
    if as_json:
        say_json({"rig": rig, "queue": queue, "others": [each for each in every if each.name != rig.name]})
        return
    if not rig.up:
        say(f"The daemon of rig {rig.name} is {_daemon_state(rig, every[0].timezone)}. Its runs go on when it is back.")
    calibration = f"calibration {rig.calibration['version']}" if rig.calibration else "not calibrated"
    say(f"Rig {rig.name}{' (simulated)' if rig.simulated else ''}: {calibration}, {size(rig.disk_free_bytes)} free.")
    say(f"On the bench: {describe(rig.setup) or 'nothing by hand'}{'' if rig.setup_confirmed else ' (not confirmed)'}.")
    if rig.spooled is not None:
        say(f"{rig.spooled} files wait for the bucket" + (f": {rig.bucket_trouble}." if rig.bucket_trouble else "."))
    say_table(["device", "kind", "state", ""], ([d.name, d.kind, d.state, d.detail] for d in rig.devices))
    say("")
    say_runs(queue, rig.timezone) if queue else say("The queue is empty.")
    for run in queue:
        if run.state in {State.WAITING, State.STALLED}:
            say(f"Run {run.id} is {run.state}: {run.message}")
    for other in every:
        if other.name != rig.name:
            say(f"The daemon of rig {other.name} is {_daemon_state(other, every[0].timezone)}.")


def rigs(
    forget: Annotated[str | None, typer.Option(help="A rig whose daemon is gone for good. Its runs stay.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the rigs that share this daemon's database."""
    lab = Lab()
    if forget:
        lab.connection.json("DELETE", _path(lab, forget))
    every = lab.rigs()

    def cells(rig: RigStatus) -> list[object]:
        title = f"{rig.name} (simulated)" if rig.simulated else rig.name
        return [
            title,
            _daemon_state(rig, every[0].timezone),
            size(rig.disk_free_bytes),
            rig.spooled,
            rig.bucket_trouble,
        ]

    say_json(every) if as_json else say_table(["rig", "daemon", "disk free", "spooled", ""], map(cells, every))


def _daemon_state(rig: RigStatus, zone: str) -> str:
    return f"down since {when(rig.seen_at, zone)}" if not rig.up else f"up, on run {rig.run}" if rig.run else "up"


def doctor(name: RigName = None, as_json: AsJson = False) -> None:
    """Try every device, and say what to put right. This switches the lamp."""
    lab = Lab()
    findings = [
        Finding(**found) for found in lab.connection.json("POST", f"{_path(lab, name)}/doctor", timeout=PATIENT)
    ]
    if as_json:
        say_json(findings)
    else:
        say_table(["", "", ""], ([Text(f.verdict, _STYLES[f.verdict]), f.subject, f.message] for f in findings))
    if any(finding.verdict == "problem" for finding in findings):
        raise typer.Exit(1)


def calibrate(
    color: Annotated[
        list[str] | None,
        typer.Option(help="Only this colour; repeat for more. Default: every preset that the lamp can give."),
    ] = None,
    wait: Annotated[bool, typer.Option(help="Follow the run, and show its result.")] = True,
    rig: RigName = None,
    as_json: AsJson = False,
) -> None:
    """Measure the lamp's colours and levels, the room's own light, and a natural exposure."""
    run = Lab().submit({"kind": "calibration", "name": "calibration", "colors": color or None, "rig": rig})
    conclude(run, wait, as_json)
    if as_json or not (made := run.provenance.get("made_calibration")):
        return
    say(f"This is calibration {made['version']}.")
    if made["room_lux"] is not None:
        room = f"{made['room_lux']:g} lx" if made["room_lux"] else "less than the sensor can show"
        say(f"The room gives {room}. Lux by colour and level, as the sensor reads it:")
        levels = [
            f"{round(float(level), 1 if float(level) < 1 else 0):g} %" for level in next(iter(made["lux"].values()))
        ]
        say_table(["", *levels], ([name, *(f"{lux:.1f}" for lux in row.values())] for name, row in made["lux"].items()))
    for camera, exposure_us in made["natural_exposures_us"].items():
        used = run.provenance["reference"][f"{camera}.exposure_us"]
        say(
            f"A natural picture from {camera} needs {exposure_us} µs"
            + ("." if used == exposure_us else f"; the settings keep {used:g}.")
        )


def setup(
    factors: Annotated[list[str] | None, typer.Argument(metavar="[FACTOR=VALUE]...")] = None,
    bare: Annotated[bool, typer.Option("--bare", help="Nothing stands on the bench.")] = False,
    name: RigName = None,
) -> None:
    """Say what stands on the bench: after changing it between runs, or when a run asks whether it has changed."""
    if bare == bool(factors) or not all("=" in factor for factor in factors or []):
        raise typer.BadParameter("give either --bare, or factors such as patch=local-7cm")
    values = read_document("\n".join(factor.replace("=", ": ", 1) for factor in factors).encode()) if factors else {}
    lab = Lab()
    rig = lab.connection.json("PUT", f"{_path(lab, name)}/setup", json={"values": values})
    say(f"On the bench: {describe(rig['setup']) or 'nothing by hand'}.")


def _path(lab: Lab, name: str | None) -> str:
    return f"/v1/rigs/{quote(name or lab.rig().name)}"
