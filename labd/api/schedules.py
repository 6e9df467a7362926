"""Plans that run on a timetable."""

from fastapi import APIRouter

from labd.api.asking import OPERATES, READS, Document, Id, Operator, TheDaemon, TheHouse, takes
from labd.core.schedules import Schedule, ScheduleRequest
from labd.core.schema import validate
from labd.daemon import errands
from labd.store import daemons, schedules

router = APIRouter(prefix="/v1/schedules", tags=["schedules"], dependencies=[READS])


@router.post("", status_code=201, openapi_extra=takes(ScheduleRequest))
async def add_schedule(daemon: TheDaemon, by: Operator, body: Document) -> Schedule:
    """The plan is checked now, and again each time that it is due."""
    asked = validate(ScheduleRequest, body)
    rig, plan = await errands.addressed(daemon.house, asked.plan)
    return await errands.at(daemon, rig, errands.add_schedule, asked.model_copy(update={"plan": plan}), by)


@router.get("")
async def list_schedules(house: TheHouse) -> list[Schedule]:
    """Of every rig."""
    rigs = [house.name, *(seen.rig for seen in await house.database.read(daemons.others, house.name))]
    return [schedule for rig in rigs for schedule in await house.database.read(schedules.listing, rig)]


@router.delete("/{schedule}", status_code=204, dependencies=[OPERATES])
async def delete_schedule(house: TheHouse, schedule: Id) -> None:
    await house.database.write(schedules.delete, schedule)
