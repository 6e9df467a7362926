"""Submitting, watching and steering runs."""

import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Response
from pydantic import Field

from labd.api.asking import (
    LARGEST_ID,
    PRINTABLE,
    READS,
    Document,
    Id,
    Limit,
    Operator,
    OptionalId,
    TheDaemon,
    TheHouse,
    takes,
)
from labd.core.errors import InvalidError
from labd.core.plans import KINDS
from labd.core.plans.common import Detecting, Name, Notes, Priority, Tags
from labd.core.plans.rescore import resolve_rescore
from labd.core.runs import FINISHED, DryRun, Event, Run, RunDetail, State
from labd.core.schema import Schema, validate
from labd.daemon import control, errands, truth
from labd.daemon.house import House
from labd.store import daemons, events, runs, scorings, upkeep
from labd.store.database import to_the_end

router = APIRouter(prefix="/v1/runs", tags=["runs"], dependencies=[READS])


class Attach(Schema):
    scene: Name
    as_drawn: bool = False


class Confirm(Schema):
    message: str | None = None


class Redo(Schema):
    setup: int | None = Field(None, ge=1, le=2**31 - 1)


class Amend(Schema):
    name: str | None = Field(None, max_length=200)
    tags: Tags | None = None
    notes: Notes | None = None
    priority: Priority | None = None
    before: int | None = Field(None, ge=1, le=LARGEST_ID)


@router.post("", status_code=201, openapi_extra=takes(*KINDS.values()), responses={200: {"model": RunDetail | DryRun}})
async def submit(
    daemon: TheDaemon,
    by: Operator,
    plan: Document,
    response: Response,
    dry_run: bool = False,
    idempotency_key: Annotated[str | None, Header(max_length=200, pattern=PRINTABLE)] = None,
) -> RunDetail | DryRun:
    """Queue a plan, once the daemon of its rig has checked it. A dry run says what it would take, and stops there."""
    rig, plan = await errands.addressed(house := daemon.house, plan)
    if dry_run:
        response.status_code = 200
        return await errands.at(daemon, rig, errands.dry_run, plan)
    run, new = await errands.at(daemon, rig, errands.submit, plan, by, idempotency_key)
    response.status_code = 201 if new else 200
    response.headers["Location"] = f"{router.prefix}/{run}"
    return await house.database.read(runs.get, run)


@router.get("")
async def list_runs(
    house: TheHouse,
    state: Annotated[list[State] | None, Query()] = None,
    limit: Limit = 100,
    before: OptionalId = None,
    search: Annotated[
        str | None, Query(max_length=200, pattern=PRINTABLE, description="In the name, tags or notes.")
    ] = None,
    rig: Annotated[str | None, Query(max_length=100, pattern=PRINTABLE)] = None,
) -> list[Run]:
    """Newest first; `before` pages back. Asked only for unfinished states, it lists them in the queue's order."""
    listed = await house.database.read(runs.listing, state or (), limit, before, search, rig)
    return [house.apply_unstored_state(run) for run in listed]


@router.get("/{run}")
async def get_run(
    house: TheHouse, run: Id, wait_s: Annotated[float, Query(ge=0, le=60)] = 0, brief: bool = False
) -> RunDetail | Run:
    """With `wait_s`, the answer comes after that long, or as soon as the run's state changes or is final.

    `brief` leaves out the plan and the provenance.
    """
    deadline, first = time.monotonic() + wait_s, None
    while (left_s := deadline - time.monotonic()) > 0:
        written, state = house.next_write(), await house.database.read(runs.state, run)
        if state in FINISHED or state != (first := first or state):
            break
        await written(min(left_s, 1))
    return house.apply_unstored_state(await house.database.read(runs.brief if brief else runs.get, run))


@router.get("/{run}/events")
async def run_events(house: TheHouse, run: Id, after: OptionalId = None, limit: Limit = 1000) -> list[Event]:
    await house.database.read(runs.state, run)
    return await house.database.read(events.since, after or 0, run, limit)


async def _changed(house: House, change: Callable[..., None], run: int, *arguments: Any) -> RunDetail:
    await house.database.write(change, run, *arguments)
    return await house.database.read(runs.get, run)


async def _stop_run(house: House, run_id: int, actor: str, state: State, change: Callable[..., None]) -> RunDetail:
    await house.stop_requests.submit(run_id, actor, state, change)
    return house.apply_unstored_state(await house.database.read(runs.get, run_id))


@router.post("/{run}/pause")
async def pause(house: TheHouse, by: Operator, run: Id) -> RunDetail:
    """Stop the run, and free the rig for the next one."""
    return await _stop_run(house, run, by, State.PAUSED, control.pause)


@router.post("/{run}/resume")
async def resume(house: TheHouse, by: Operator, run: Id) -> RunDetail:
    """Put a paused or failed run back in the queue."""
    return await _changed(house, control.resume, run, by)


@router.post("/{run}/cancel")
async def cancel(house: TheHouse, by: Operator, run: Id) -> RunDetail:
    """End the run. If it had finished and is being rescored, only the rescore is cancelled."""
    return await _stop_run(house, run, by, State.CANCELLED, control.cancel)


@router.post("/{run}/confirm", openapi_extra=takes(Confirm))
async def confirm(house: TheHouse, by: Operator, run: Id, body: Document) -> RunDetail:
    """Say that the bench is set up as the run's message asks. Send that `message` too, in case it has changed."""
    return await _changed(house, control.confirm, run, by, validate(Confirm, body).message)


@router.post("/{run}/redo", openapi_extra=takes(Redo))
async def redo(house: TheHouse, by: Operator, run: Id, body: Document) -> RunDetail:
    """Supersede one set-up's trials, by default the latest's, and do it again."""
    return await _changed(house, control.redo, run, by, validate(Redo, body).setup)


@router.post("/{run}/rescore", openapi_extra=takes(Detecting))
async def rescore(daemon: TheDaemon, by: Operator, run: Id, body: Document) -> RunDetail:
    """Score the run's frames with more detectors, or again where one failed.

    The daemon of the run's rig does so; or this one, if that is down.
    """
    stored = await (house := daemon.house).database.read(runs.row, run)
    asked = validate(Detecting, body)
    if not asked.detectors:
        raise InvalidError("detectors: name at least one")
    run_detectors = await house.database.read(scorings.list_run_detectors, run)
    selection = resolve_rescore(
        asked, stored["plan"], {detector.label: detector.identity for detector in run_detectors}
    )
    up = {seen.rig for seen in await house.database.read(daemons.others, house.name) if seen.up}
    scorer = stored["rig"] if stored["rig"] in up else house.name
    named = await errands.at(daemon, scorer, errands.identify, selection)
    return await _changed(house, control.rescore, run, by, named, scorer)


@router.put("/{run}/scene", openapi_extra=takes(Attach))
async def attach_scene(house: TheHouse, by: Operator, run: Id, body: Document) -> RunDetail:
    """Give the run a scene, in place of any that it has. It is `scoring` until the boxes are fitted to its pictures."""
    asked = validate(Attach, body)
    return await _changed(house, truth.attach, run, by, asked.scene, asked.as_drawn)


@router.patch("/{run}", openapi_extra=takes(Amend))
async def amend(house: TheHouse, run: Id, body: Document) -> RunDetail:
    """Change a run's name, tags, notes or priority; or put it just before another, whose priority it then takes."""
    return await _changed(house, control.amend, run, validate(Amend, body).model_dump(exclude_none=True))


@router.delete("/{run}", status_code=204)
async def delete_run(house: TheHouse, by: Operator, run: Id) -> None:
    await to_the_end(partial(upkeep.delete_run, house.database, house.files, run, by, only_frames=False))


@router.delete("/{run}/frames", status_code=204)
async def delete_images(house: TheHouse, by: Operator, run: Id) -> None:
    """Delete the run's images, and keep its numbers."""
    await to_the_end(partial(upkeep.delete_run, house.database, house.files, run, by, only_frames=True))
