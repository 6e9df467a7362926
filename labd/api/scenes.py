"""Scenes: what stands in front of the cameras."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import Field

from labd.api.asking import READS, Document, Operator, TheHouse, takes
from labd.core.assets import asset_id
from labd.core.plans.common import Name
from labd.core.scenes import SCENE_NAME, Classes, ImportedScene, Row, Scene, SceneContent
from labd.core.schema import Choice, OneOrMore, Schema, validate
from labd.daemon import scenes
from labd.store import scenes as stored

router = APIRouter(prefix="/v1/scenes", tags=["scenes"], dependencies=[READS])
SceneName = Annotated[str, Path(pattern=SCENE_NAME)]


class FromRun(Schema):
    run: Row


class FromDetections(FromRun):
    detector: Name | None = None
    ignore: Classes | None = None


class FromLabels(Schema):
    labels: OneOrMore[Name] = Field(min_length=1, max_length=100, description="Label files or zips, as asset:ID.")
    image: Name | None = None
    frame: Row | None = None
    camera: Choice[Name] | None = None
    ignore: Classes | None = None


@router.get("")
async def list_scenes(house: TheHouse) -> list[Scene]:
    return await house.database.read(stored.listing)


@router.get("/{name}")
async def get_scene(house: TheHouse, name: Annotated[str, Path(pattern=r"^[^\x00]+$")]) -> Scene:
    """The latest version, or the one named as NAME@VERSION."""
    return await house.database.read(stored.get, name)


@router.put("/{name}", openapi_extra=takes(SceneContent))
async def save_scene(house: TheHouse, by: Operator, name: SceneName, body: Document) -> Scene:
    """Make a scene, or its next version. Runs keep the version that they have."""
    return await scenes.save(house, name, validate(SceneContent, body), by)


@router.post("/{name}/detect", openapi_extra=takes(FromDetections))
async def detect(house: TheHouse, by: Operator, name: SceneName, body: Document) -> Scene:
    """Take the objects that a detector finds in most of a run's frames."""
    asked = validate(FromDetections, body)
    views = await house.database.read(scenes.from_detections, asked.run, asked.detector)
    return await scenes.revise(house, name, views, asked.ignore, by)


@router.post("/{name}/import", openapi_extra=takes(FromLabels))
async def import_labels(house: TheHouse, by: Operator, name: SceneName, body: Document) -> ImportedScene:
    """Take one camera's boxes from label files."""
    asked = validate(FromLabels, body)
    files = [asset_id(file) for file in asked.labels]
    views, notes = await house.database.read(scenes.from_labels, house, files, asked.image, asked.frame, asked.camera)
    scene = await scenes.revise(house, name, views, asked.ignore, by)
    return ImportedScene(**dict(scene), notes=notes)


@router.post("/{name}/register", openapi_extra=takes(FromRun))
async def register(house: TheHouse, by: Operator, name: SceneName, body: Document) -> Scene:
    """Make a version with the boxes where a run's last reference found them."""
    views = await house.database.read(scenes.from_alignment, name, validate(FromRun, body).run)
    return await scenes.revise(house, name, views, None, by)
