"""`labd token`."""

from typing import Annotated
from urllib.parse import quote

import typer

from labd.cli.output import say, say_table, when
from labd.client import Lab
from labd.core.access import Role, Token

app = typer.Typer(no_args_is_help=True, help="Give people tokens of their own.")


@app.command()
def create(
    name: str, role: Annotated[Role, typer.Option(help="An operator may also run and delete.")] = "read"
) -> None:
    """Print a new token. It cannot be shown again."""
    typer.echo(Lab().connection.json("POST", "/v1/tokens", json={"name": name, "role": role})["token"])


@app.command("list")
def listing() -> None:
    """Show who has a token."""
    lab = Lab()
    zone, found = lab.rig().timezone, [Token(**each) for each in lab.connection.json("GET", "/v1/tokens")]
    rows = ([each.name, each.role, when(each.created_at, zone), when(each.revoked_at, zone)] for each in found)
    say_table(["name", "role", "created", "revoked"], rows)


@app.command()
def revoke(name: str) -> None:
    """Stop a token from working."""
    Lab().connection.json("DELETE", f"/v1/tokens/{quote(name, safe='')}")
    say(f'The token "{name}" is revoked.')
