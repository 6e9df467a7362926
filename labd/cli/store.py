"""Commands that look after what is stored."""

from pathlib import Path
from typing import Annotated

import typer

from labd.cli.output import say
from labd.cli.runs import RunId, say_state
from labd.client import Lab
from labd.client.backup import back_up
from labd.client.connection import PATIENT
from labd.core.errors import LabdError
from labd.core.rigs import Verification


def backup(folder: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False)]) -> None:
    """Copy the database and every file into a folder, while the daemon runs. Again, it copies only what is new."""
    made = back_up(Lab().connection, folder)
    say(f"{folder} holds the database and {made.files} files, {made.fetched} of them new.")
    if made.repaired:
        say(f"{made.repaired} corrupt files in {folder} were replaced; check its disk.")
    if made.lost:
        raise LabdError(f"{len(made.lost)} files are missing or corrupt in the store; see `labd verify`")


def verify(run: Annotated[int | None, typer.Argument(metavar="[RUN]")] = None) -> None:
    """Check stored files against their hashes."""
    found = Verification(
        **Lab().connection.json("POST", "/v1/verify", params={"run": run} if run else {}, timeout=PATIENT)
    )
    for what, hashes in (("missing", found.missing), ("corrupt", found.corrupt)):
        for sha256 in hashes:
            say(f"{what} {sha256}")
    if bad := len(found.missing) + len(found.corrupt):
        raise LabdError(f"{bad} of {found.files} files are bad, in runs {found.runs}; copy them back from a backup")
    for rig, count in found.unchecked.items():
        raise LabdError(
            f"{count} files could not be checked: they may be only with the rig {rig}, whose daemon is down"
        )
    say(f"All {found.files} files match their hashes.")


def delete(
    run: RunId,
    frames: Annotated[bool, typer.Option("--frames", help="Only its images; keep its numbers.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Delete a finished run, or its images, to free disk."""
    doomed, what = Lab().run(run), f"the images of run {run}" if frames else f"run {run}"
    if not yes:
        say_state(doomed)
        typer.confirm(f"Delete {what} for good?", abort=True)
    doomed.delete(only_frames=frames)
    say(f"Deleted {what}.")
