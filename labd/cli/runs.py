"""Commands about runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from labd.cli.output import AsJson, say, say_json, say_table, size, when
from labd.client import Lab, Run
from labd.client.run import duration
from labd.core import runs as core
from labd.core.clock import now
from labd.core.errors import ConflictError
from labd.core.factors import describe
from labd.core.plans import COMPUTED
from labd.core.rigs import RigStatus
from labd.core.runs import DryRun, State

RunId = Annotated[int, typer.Argument(metavar="RUN")]
Wait = Annotated[bool, typer.Option("--wait", help="Follow the run; exit with 1 unless it completes.")]


def run(
    plan: Annotated[Path, typer.Argument(help="A YAML or JSON file.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what it would take, and queue nothing.")] = False,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Queue a plan, uploading the files that it names."""
    lab = Lab()
    if not dry_run:
        conclude(lab.submit(plan), wait, as_json)
    elif as_json:
        say_json(lab.dry_run(plan))
    else:
        _say_dry_run(lab.dry_run(plan), lab.rig().timezone)


def conclude(started: Run, wait: bool, as_json: bool = False) -> None:
    if wait:
        started.follow(progress=not as_json)
    if not as_json and started.kind in COMPUTED:
        for note in (event.message for event in started.events() if event.kind == "note"):
            if note not in (started.message or ""):
                say(note)
    say_json(started) if as_json else say_state(started)
    if not as_json and started.assets and started.kind in {"patch", "twin"}:
        say(f"To save what it made: labd download run:{started.id}")
    if wait and started.state is not State.COMPLETED:
        raise typer.Exit(1)


def runs(
    run: Annotated[int | None, typer.Argument(metavar="[RUN]", help="Show this one, with its events.")] = None,
    limit: int = 20,
    rig: Annotated[str | None, typer.Option(help="Only this rig's.")] = None,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """List the latest runs, or show one."""
    lab = Lab()
    if run is None:
        listed, every = lab.runs(limit=limit, rig=rig), lab.rigs()
        say_json(listed) if as_json else say_runs(listed, every[0].timezone, every)
        return
    if not as_json:
        zone = lab.rig().timezone
        say_table(["when", "event", ""], ([when(e.at, zone), e.kind, e.message] for e in lab.run(run).events()))
    conclude(lab.run(run), wait, as_json)


def say_runs(listed: list[core.Run], zone: str, rigs: Sequence[RigStatus] = ()) -> None:
    """With several `rigs`, it says whose each run is."""
    down, several = {rig.name for rig in rigs if not rig.up}, len(rigs) > 1

    def cells(run: core.Run) -> list[object]:
        kind = f"{run.kind} (simulated)" if run.simulated else run.kind
        steps, left = f"{run.progress.steps_ok}/{run.progress.steps}", run.time_left_s and duration(run.time_left_s)
        start = run.not_before if run.state is State.QUEUED else run.started_at
        rig = f"{run.rig} (down)" if run.rig in down and not run.finished_at else run.rig
        return [run.id, *[rig] * several, run.name, kind, run.state, steps, left or "", when(start, zone)]

    say_table(["run", *["rig"] * several, "name", "kind", "state", "steps", "left", "start"], map(cells, listed))


def pause(run: RunId) -> None:
    """Stop a run for now, and free the rig for the next."""
    say_state(Lab().run(run).pause())


def resume(run: RunId) -> None:
    """Put a paused or failed run back in the queue."""
    say_state(Lab().run(run).resume())


def cancel(run: RunId) -> None:
    """End a run, and keep what it has captured and checked. For a run that is being rescored, end only the rescore."""
    say_state(Lab().run(run).cancel())


def confirm(run: Annotated[int | None, typer.Argument(metavar="[RUN]")] = None) -> None:
    """Say that the bench is set up as the waiting run asks."""
    lab = Lab()
    if not (run := run or lab.rig().run):
        raise ConflictError("no run is waiting")
    waiting = lab.run(run)
    asked = waiting.message
    waiting.confirm()
    say(f"Confirmed for run {run}. {asked}")


def redo(
    run: RunId,
    setup: Annotated[int | None, typer.Option(help="Its number; by default the latest.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Withdraw a set-up that was placed wrongly, and do it again."""
    lab = Lab()
    found = lab.run(run)
    if not yes:
        tried = lab.connection.json("GET", "/v1/tables/trials", params={"run": run, "columns": "setup,status"})
        setup = setup or (tried[-1]["setup"] if tried else 1)
        count = sum(trial == {"setup": setup, "status": "ok"} for trial in tried)
        say_state(found)
        typer.confirm(f"Withdraw the {count} good trials of its set-up {setup}, and capture them again?", abort=True)
    say_state(found.redo(setup))


def move(
    run: RunId,
    before: Annotated[int | None, typer.Option(help="Put it just before this run.")] = None,
    priority: Annotated[int | None, typer.Option(help="Higher goes first.")] = None,
) -> None:
    """Move a run in the queue."""
    if before is None and priority is None:
        raise typer.BadParameter("give --before or --priority")
    say_state(Lab().run(run).reorder(priority, before))


def rescore(
    run: RunId,
    detectors: list[str],
    min_confidence: Annotated[float | None, typer.Option(help="Boxes under this are not stored.")] = None,
    input_size: Annotated[int | None, typer.Option(help="The network's, in pixels.")] = None,
    classes: Annotated[list[str] | None, typer.Option("--class", help="Only this class; repeat for more.")] = None,
    nms_iou: Annotated[float | None, typer.Option(help="The overlap at which a box suppresses another.")] = None,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Score a stored run with more detectors, or retry one of its own. Options that are left out are the run's."""
    options = {"min_confidence": min_confidence, "input_size": input_size, "classes": classes, "nms_iou": nms_iou}
    conclude(Lab().run(run).rescore(*detectors, **options), wait, as_json)


def tag(
    run: RunId,
    tags: Annotated[list[str] | None, typer.Argument(metavar="[TAG]...")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take these tags off.")] = False,
    notes: Annotated[str | None, typer.Option(help="Replace the run's notes.")] = None,
) -> None:
    """Give a run tags or notes."""
    found, given = Lab().run(run), tags or []
    kept = [each for each in found.tags if each not in given]
    found.annotate(tags=kept if remove else kept + given, notes=notes)
    say(f"Run {run} has {'the tags ' + ', '.join(found.tags) if found.tags else 'no tags'}.")


def say_state(run: Run) -> None:
    left = f", about {duration(run.time_left_s)} of capture" if run.time_left_s else ""
    simulated = " (simulated)" if run.simulated else ""
    if run.state is State.QUEUED and run.not_before and run.not_before > now():
        left = f" for {when(run.not_before, run.lab.rig().timezone)}{left}"
    say(f"Run {run.id}{simulated} is {run.state}{left}" + (f": {run.message}" if run.message else "."))


def _say_dry_run(dry: DryRun, zone: str) -> None:
    rows = [
        ("kind", f"{dry.kind} (simulated)" if dry.simulated else dry.kind),
        ("work", f"conditions: {dry.conditions}, steps: {dry.steps}, frames: {dry.frames}"),
        ("held", describe(dry.held)),
        ("duration", dry.duration_s and duration(dry.duration_s)),
        ("starts", when(dry.starts_at, zone)),
        ("finishes", when(dry.finishes_at, zone)),
        ("disk", dry.disk_bytes and size(dry.disk_bytes)),
        ("calibration", dry.calibration),
        ("uncorrected lux", ", ".join(dry.uncorrected)),
        *(("unreachable", text) for text in dry.unreachable),
        *(("needs a person", f"{when(prompt.at, zone)}  {prompt.instruction}") for prompt in dry.prompts),
        *(("note", text) for text in dry.notes),
    ]
    say_table(["", ""], (row for row in rows if row[1]))
