"""A physical run against its digital counterparts."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import HTMLResponse
from pydantic import Field

from labd.api.asking import LARGEST_ID, READS, TheHouse
from labd.api.reports import INERT, Threshold
from labd.daemon import comparing
from labd.store import formats, query

router = APIRouter(prefix="/v1/compare", tags=["results"], dependencies=[READS])
_Run = Annotated[int, Field(ge=1, le=LARGEST_ID)]


async def _asked(
    house: TheHouse,
    physical: Annotated[_Run, Query()],
    digital: Annotated[list[_Run], Query(max_length=100, description="Repeat it for several runs.")],
    threshold: Threshold = None,
    iou_threshold: Annotated[float | None, Query(gt=0, le=1)] = None,
    partial: bool = False,
) -> tuple[int, list[int], query.Query]:
    options = query.Query(
        "", house.settings.timezone, partial=partial, threshold=threshold, iou_threshold=iou_threshold
    )
    return physical, digital, options


Asked = Annotated[tuple[int, list[int], query.Query], Depends(_asked)]


@router.get("", responses={200: {"content": {kind: {} for kind in formats.MEDIA_TYPES.values()}}})
async def compare(
    house: TheHouse, asked: Asked, format: Literal["json", "csv", "parquet", "arrow"] = "json"
) -> Response:
    """For each condition and object: the two results, their difference with its interval, and the discrepancy."""
    return Response(await house.database.read(comparing.table, *asked, format), media_type=formats.MEDIA_TYPES[format])


@router.get("/report", response_class=HTMLResponse)
async def comparison_report(house: TheHouse, asked: Asked) -> HTMLResponse:
    """The same as one HTML file, with figures and the pictures side by side."""
    return HTMLResponse(await comparing.report(house, *asked), headers=INERT)
