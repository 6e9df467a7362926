"""Observer studies, for the experimenter."""

import asyncio
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.responses import HTMLResponse

from labd.api import participant
from labd.api.asking import OPERATES, READS, Document, Id, Limit, Operator, OptionalId, TheHouse, chunks, takes
from labd.api.reports import FIGURE_TYPES, INERT
from labd.core.schema import validate
from labd.core.studies import (
    MAX_CSV_BYTES,
    PAGE,
    Analysis,
    Criteria,
    FigureName,
    Invitation,
    Study,
    StudyDetail,
    StudyPlan,
)
from labd.daemon import studies
from labd.store import formats
from labd.store import studies as stored
from labd.store.database import to_the_end

_lab = APIRouter(prefix="/v1", dependencies=[READS])
Code = Annotated[str, Path(pattern=r"^[Pp][0-9]{1,16}$")]
_CSV = {"requestBody": {"content": {"text/csv": {"schema": {"type": "string"}}}}}


async def _criteria(
    max_error_px: Annotated[float | None, Query(description="150 by default.")] = None,
    max_search_s: Annotated[float | None, Query(description="10 by default.")] = None,
    factors: Annotated[list[str] | None, Query(description="Of the ANOVA; by default, the suit's.")] = None,
) -> Criteria:
    return validate(Criteria, {"max_error_px": max_error_px, "max_search_s": max_search_s, "factors": factors})


Asked = Annotated[Criteria, Depends(_criteria)]


@_lab.post("/studies", status_code=201, openapi_extra=takes(StudyPlan))
async def create_study(house: TheHouse, by: Operator, body: Document) -> StudyDetail:
    """Draw stimuli from a finished run, and copy their pictures."""
    return await studies.create(house, validate(StudyPlan, body), by)


@_lab.get("/studies")
async def list_studies(house: TheHouse, limit: Limit = 100, before: OptionalId = None) -> list[Study]:
    return await house.database.read(stored.listing, limit, before)


@_lab.get("/studies/{study}")
async def get_study(house: TheHouse, study: Id) -> StudyDetail:
    return await house.database.read(studies.detail, study)


@_lab.delete("/studies/{study}", status_code=204)
async def delete_study(house: TheHouse, by: Operator, study: Id) -> None:
    """With its pictures and every response."""
    await to_the_end(partial(studies.delete, house, study, by))


@_lab.post("/studies/{study}/participants", status_code=201, dependencies=[OPERATES])
async def invite(house: TheHouse, request: Request, study: Id) -> Invitation:
    """Add a participant, who is known only by a code."""
    return _invitation(request, *await house.database.write(studies.invite, study))


@_lab.post("/studies/{study}/participants/{code}/link", dependencies=[OPERATES])
async def relink(house: TheHouse, request: Request, study: Id, code: Code) -> Invitation:
    """A new link, which goes on where the old one stopped. The old one is revoked."""
    return _invitation(request, *await house.database.write(studies.relink, study, code))


def _invitation(request: Request, code: str, secret: str) -> Invitation:
    # A browser sends a fragment to nobody: it is in no log, and in no Referer.
    return Invitation(code=code, link=f"{str(request.base_url).rstrip('/')}{PAGE}#{secret}")


@_lab.delete("/studies/{study}/participants/{code}/link", status_code=204, dependencies=[OPERATES])
async def revoke_link(house: TheHouse, study: Id, code: Code) -> None:
    """The responses stay."""
    await house.database.write(stored.revoke, study, code)


@_lab.delete("/studies/{study}/participants/{code}", status_code=204, dependencies=[OPERATES])
async def withdraw(house: TheHouse, study: Id, code: Code) -> None:
    """Delete a participant, with every response."""
    await to_the_end(partial(studies.withdraw_participant, house, study, code))


@_lab.get("/studies/{study}/trials", response_class=Response)
async def study_trials(
    house: TheHouse, study: Id, format: Literal["json", "csv", "parquet", "arrow"] = "json"
) -> Response:
    """Every trial that was started, practice and excluded ones too."""
    table = await house.database.read(studies.table, house, study)
    encoded = await asyncio.to_thread(formats.whole, format, table)
    return Response(encoded, media_type=formats.MEDIA_TYPES[format])


@_lab.get("/studies/{study}/analysis")
async def study_analysis(house: TheHouse, study: Id, criteria: Asked) -> Analysis:
    return await studies.analysis(house, study, criteria)


@_lab.get("/studies/{study}/report", response_class=HTMLResponse)
async def study_report(house: TheHouse, study: Id, criteria: Asked) -> HTMLResponse:
    """One HTML file that needs nothing else. Before any response, it shows the stimuli."""
    return HTMLResponse(await studies.report(house, study, criteria), headers=INERT)


@_lab.get("/studies/{study}/figures/{figure}", response_class=Response)
async def study_figure(
    house: TheHouse, study: Id, figure: FigureName, criteria: Asked, format: Literal["svg", "pdf", "png"] = "svg"
) -> Response:
    found = await studies.analysis(house, study, criteria)
    drawn = await house.executor.run("labd.worker.studies:figure", found, figure, format, deadline_s=studies.WORK_S)
    return Response(drawn, media_type=FIGURE_TYPES[format], headers=INERT if format == "svg" else None)


@_lab.post("/study-analysis", dependencies=[OPERATES], openapi_extra=_CSV)
async def analyze_csv(house: TheHouse, request: Request, criteria: Asked, px_per_deg: float | None = None) -> Analysis:
    """Analyse the body, a CSV of trials that were collected elsewhere. Nothing is stored."""
    data = b"".join([chunk async for chunk in chunks(request, MAX_CSV_BYTES)])
    found: Analysis = await house.executor.run(
        "labd.worker.studies:analysis_of_csv", data, criteria, px_per_deg, deadline_s=studies.WORK_S
    )
    return found


router = APIRouter(tags=["studies"])
router.include_router(_lab)
router.include_router(participant.router)
