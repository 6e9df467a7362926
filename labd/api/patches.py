"""Printing a patch, and comparing it with its photo."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from labd.api.asking import OPERATES, READS, Document, TheHouse, takes
from labd.core.plans.common import Name
from labd.core.schema import Choice, validate
from labd.daemon import prints
from labd.patches.colors_schema import Colors, Where
from labd.patches.printing_order import MOST_PATCHES, Order

router = APIRouter(prefix="/v1/patches", tags=["patches"], dependencies=[READS])
_PDF = {"description": "The document.", "content": {"application/pdf": {}}}


class Photographed(Where):
    patch: Name = Field(description="The original, as asset:ID or run:ID.")
    photo: Name = Field(description="asset:ID or frame:ID.")
    format: Choice[Literal["png", "svg", "pdf"]] = Field("png", description="Of the figure.")


@router.get("/pdf", response_class=Response, responses={200: _PDF})
async def print_patches(
    house: TheHouse,
    patch: Annotated[list[str], Query(max_length=MOST_PATCHES, description="asset:ID or run:ID; repeatable.")],
    cm: Annotated[list[str], Query(description="The width; repeat for more.")],
    paper: str = "a4",
    noise: bool = False,
    seed: int | None = None,
    name: str | None = None,
) -> Response:
    """Each patch at each width, with rulers, crop marks and its name. `noise` adds the controls."""
    order = validate(Order, {"cm": cm, "paper": paper, "noise": noise, "seed": seed, "name": name})
    headers = {"Content-Disposition": 'inline; filename="patches.pdf"'}
    return Response(await prints.pdf(house, patch, order), media_type="application/pdf", headers=headers)


@router.post("/colors", dependencies=[OPERATES], openapi_extra=takes(Photographed))
async def compare_colors(house: TheHouse, body: Document) -> Colors:
    """The HSV and RGB distributions of a patch and of its photo. The rectified photo and the figure become assets."""
    asked = validate(Photographed, body)
    return await prints.colors(house, asked.patch, asked.photo, asked, asked.format)
