"""`labd schedule`."""

from pathlib import Path
from typing import Annotated

import typer

from labd.cli.output import say, say_table, when
from labd.client import Lab, plans
from labd.client.connection import PATIENT
from labd.core.schedules import Schedule

app = typer.Typer(no_args_is_help=True, help="Run a plan on a timetable.")


@app.command()
def add(cron: Annotated[str, typer.Argument(help='In the lab\'s time, as in "0 22 * * MON-FRI".')], plan: Path) -> None:
    """Submit a plan whenever a cron expression is due."""
    lab = Lab()
    asked = {"cron": cron, "plan": plans.prepare(lab.connection, plan)}
    made = Schedule(**lab.connection.json("POST", "/v1/schedules", json=asked, timeout=PATIENT))
    say(f"Schedule {made.id} is first due on {when(made.next_at, lab.rig().timezone)}.")


@app.command("list")
def listing() -> None:
    """Show the schedules."""
    lab = Lab()
    zone, found = lab.rig().timezone, [Schedule(**each) for each in lab.connection.json("GET", "/v1/schedules")]
    rows = ([each.id, each.cron, each.plan["name"], when(each.next_at, zone), each.submitted_by] for each in found)
    say_table(["schedule", "cron", "plan", "next", "by"], rows)


@app.command()
def remove(schedule: int) -> None:
    """Delete a schedule. The runs that it has made stay."""
    Lab().connection.json("DELETE", f"/v1/schedules/{schedule}")
    say(f"Schedule {schedule} is deleted.")
