"""What a person can do to a run. Each is one transaction; the lanes notice it and follow."""

from typing import Any

from sqlalchemy import Connection, RowMapping

from labd.core.errors import ConflictError
from labd.core.factors import Values, describe
from labd.core.plans import ON_THE_RIG
from labd.core.runs import FINISHED, State
from labd.core.scoring import Identity
from labd.core.setups import Standing
from labd.daemon.completion import end_run_early, finish_run
from labd.store import designs, events, rigs, runs, scorings, trials, upkeep


def pause(db: Connection, run: int, by: str) -> None:
    runs.move(db, run, "pause", f"paused by {by}")


def resume(db: Connection, run: int, by: str) -> None:
    upkeep.require_images(db, run, "resume")
    runs.move(db, run, "resume", f"resumed by {by}")


def cancel(db: Connection, run: int, by: str) -> None:
    stored = runs.row(db, run, lock=True)
    if stored["state"] not in FINISHED and _has_finished_before(db, run):
        _cancel_rescore(db, stored, by)
        return
    end_run_early(db, run, "cancel", f"cancelled by {by}")
    # Frames that cost bench time are still scored, so that what was captured is usable.
    if stored["captured"] or stored["kind"] != "physical":
        scorings.halt(db, run, "the run was cancelled")


def _has_finished_before(db: Connection, run_id: int) -> bool:
    """Return whether the run's only work is a rescore or a new scene: it has ended, and no set-up was redone since."""
    return any(events.messages(db, run_id, state) for state in (State.COMPLETED, State.INCOMPLETE))


def _cancel_rescore(db: Connection, run: RowMapping, actor: str) -> None:
    """Return the run to the state that it had before the rescore."""
    scorings.cancel_rescore(db, run["id"])
    events.add(db, run["rig"], run["id"], "rescore", f"cancelled by {actor}")
    runs.try_move(db, run["id"], "resume")
    finish_run(db, run["id"])


def confirm(db: Connection, run: int, by: str, message: str | None) -> None:
    stored = runs.row(db, run, lock=True)
    rig = stored["rig"]
    if stored["state"] == State.WAITING and message not in {None, stored["message"]}:
        raise ConflictError(f"run {run} now asks for something else: {stored['message']}")
    runs.move(db, run, "confirm", f"confirmed by {by}")
    if asked := rigs.standing(db, rig).asked:
        rigs.set_standing(db, rig, asked)


def redo(db: Connection, run: int, by: str, setup: int | None) -> None:
    stored = runs.row(db, run, lock=True)
    if stored["kind"] != "physical" or not stored["started_at"]:
        raise ConflictError(f"run {run} has no set-up to redo: only a physical run that has started has one")
    upkeep.require_images(db, run, "redo")
    setup = trials.redo(db, run, setup, f"redone at the request of {by}")
    events.add(db, stored["rig"], run, "redo", f"{by} withdrew set-up {setup}")
    runs.move(db, run, "redo", f"set-up {setup} is to be redone", captured=False)
    scorings.halt(db, run, None)
    standing = rigs.standing(db, stored["rig"])
    if standing.values or runs.row(db, run)["plan"].get("manual"):
        rigs.doubt_standing(db, stored["rig"])


def rescore(db: Connection, run: int, by: str, detectors: list[tuple[Identity, str | None]], scorer: str) -> None:
    """`scorer` is the rig whose daemon described the detectors, and so has their weights."""
    stored = runs.row(db, run, lock=True)
    if deleted := upkeep.deleted_images(db, run):
        raise ConflictError(f"{deleted} of run {run}'s images have been deleted, so it cannot be scored again")
    upkeep.require_images(db, run, "rescore")
    for identity, name in detectors:
        scorings.request(db, run, identity, name, None if scorer == stored["rig"] else scorer, provisional=True)
    message = f"{by} asked for {', '.join(identity.model for identity, _ in detectors)}"
    if not runs.try_move(db, run, "rescore", message):
        events.add(db, stored["rig"], run, "rescore", message)


def amend(db: Connection, run: int, changes: dict[str, Any]) -> None:
    """Changes a run's name, tags or notes, or its place in the queue."""
    runs.row(db, run, lock=True)
    if {"priority", "before"} & changes.keys():
        runs.reorder(db, run, changes.pop("priority", None), changes.pop("before", None))
    if changes:
        runs.update(db, run, **changes)


def declare_setup(db: Connection, rig: str, values: Values, by: str) -> None:
    """Record what stands on the bench. A run that waits to know takes these values as its labels, and goes on."""
    for stored in runs.queue(db, rig, ON_THE_RIG):
        if stored["state"] == State.QUEUED:
            continue
        state = runs.row(db, stored["id"], lock=True)["state"]
        if state != State.WAITING or rigs.standing(db, rig).get_declarable_run() != stored["id"]:
            raise ConflictError(f"run {stored['id']} has the rig; confirm, pause or cancel it first")
        designs.replace_manual_values(db, stored["id"], values)
        runs.move(db, stored["id"], "requeue", f"labelled as {by} declared: {describe(values) or 'bare'}")
    rigs.set_standing(db, rig, Standing(values=values))
    events.add(db, rig, None, "setup", f"{by} says that the bench is {describe(values) or 'bare'}")
