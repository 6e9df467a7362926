"""A run's figures, and its report."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from labd.api.asking import READS, Id, TheHouse
from labd.daemon import reports
from labd.figures.contents import Chart

router = APIRouter(prefix="/v1/runs/{run}", tags=["results"], dependencies=[READS])
Threshold = Annotated[float | None, Query(ge=0, le=1)]
FIGURE_TYPES = {"svg": "image/svg+xml", "pdf": "application/pdf", "png": "image/png"}
INERT = {"Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'"}


@router.get("/report", response_class=HTMLResponse)
async def report(house: TheHouse, run: Id, partial: bool = False, threshold: Threshold = None) -> HTMLResponse:
    """One HTML file that needs nothing else."""
    return HTMLResponse(await reports.report(house, run, partial, threshold), headers=INERT)


@router.get("/figures")
async def list_figures(house: TheHouse, run: Id) -> list[Chart]:
    return await house.database.read(reports.charts, house, run)


@router.get("/figures/{name}", response_class=Response)
async def figure(
    house: TheHouse,
    run: Id,
    name: str,
    format: Literal["svg", "pdf", "png"] = "svg",
    partial: bool = False,
    threshold: Threshold = None,
) -> Response:
    drawn = await reports.figure(house, run, name, format, partial, threshold)
    return Response(drawn, media_type=FIGURE_TYPES[format], headers=INERT if format == "svg" else None)
