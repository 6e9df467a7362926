"""The rigs: their state, their health, and what stands on them."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel, Field

from labd.api.asking import ADMINISTERS, OPERATES, READS, Document, Operator, TheDaemon, TheHouse, takes
from labd.core.colors import ColorText
from labd.core.rigs import Finding, Live, RigStatus
from labd.core.schema import Schema, validate
from labd.core.settings import Percent
from labd.daemon import errands, status, viewing
from labd.figures.wording import swatch
from labd.store import daemons
from labd_drivers.colors import PRESETS

router = APIRouter(prefix="/v1/rigs", tags=["rigs"], dependencies=[READS])


class LightRequest(Schema):
    level: Percent
    color: ColorText | None = None


class Preset(BaseModel):
    name: str
    paper_hue: int
    swatch: str | None


class Setup(Schema):
    values: dict[str, Any] = Field(description="Manual factors, one value each; empty for a bare scene.")


async def _named(house: TheHouse, name: str) -> str:
    return name if name == house.name else await house.database.read(daemons.named, house.name, name)


Rig = Annotated[str, Depends(_named)]


@router.get("")
async def list_rigs(daemon: TheDaemon) -> list[RigStatus]:
    """Every rig on this database, the daemon's own first."""
    return await daemon.house.database.read(status.every_rig, daemon)


@router.get("/{name}")
async def get_rig(daemon: TheDaemon, rig: Rig) -> RigStatus:
    return {each.name: each for each in await list_rigs(daemon)}[rig]


@router.delete("/{name}", status_code=204, dependencies=[ADMINISTERS])
async def forget_rig(house: TheHouse, rig: Rig) -> None:
    """Stop listing and waiting for a rig whose daemon is gone for good. Its runs stay."""
    await house.database.write(daemons.forget, house.name, rig)


@router.get("/{name}/live")
async def live(daemon: TheDaemon, rig: Rig) -> Live:
    """What the sensors and cameras see now. A free rig is opened for this, and closed a little later."""
    return await errands.at(daemon, rig, viewing.live)


@router.get("/{name}/cameras/{camera}/image", response_class=Response)
async def camera_image(daemon: TheDaemon, rig: Rig, camera: str) -> Response:
    jpeg = await errands.at(daemon, rig, viewing.picture, camera)
    return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "no-store"})


@router.get("/{name}/colors")
async def colors(_: Rig) -> list[Preset]:
    return [Preset(name=name, paper_hue=preset.paper_hue, swatch=swatch(name)) for name, preset in PRESETS.items()]


@router.put("/{name}/lights/{light}", status_code=204, openapi_extra=takes(LightRequest))
async def set_light(daemon: TheDaemon, rig: Rig, light: str, body: Document) -> None:
    """Set a light while the rig is free. It returns to its safe state ten minutes later."""
    asked = validate(LightRequest, body)
    await errands.at(daemon, rig, viewing.set_light, light, asked.level, asked.color)


@router.post("/{name}/doctor", dependencies=[OPERATES])
async def doctor(daemon: TheDaemon, rig: Rig) -> list[Finding]:
    """Try every device. This switches the lamp, so the rig must be free."""
    return await errands.at(daemon, rig, status.doctor)


@router.put("/{name}/setup", openapi_extra=takes(Setup))
async def declare_setup(daemon: TheDaemon, rig: Rig, by: Operator, body: Document) -> RigStatus:
    """Say what stands on the bench: after changing it between runs, or to answer the rig's `declarable_run`."""
    await errands.at(daemon, rig, errands.declare_setup, validate(Setup, body).values, by)
    return await get_rig(daemon, rig)
