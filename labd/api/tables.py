"""The result tables, and the images behind their rows."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Annotated, Literal

import pyarrow as pa
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import FileResponse, StreamingResponse

from labd.analysis import ground_truth
from labd.analysis.tables import Table
from labd.api.asking import LARGEST_ID, READS, Id, TheHouse
from labd.api.assets import build_file_name_header, stored_file
from labd.core.errors import GoneError, NotFoundError
from labd.core.simulation_mark import add_simulation_mark, format_frame_file_name
from labd.daemon.house import House
from labd.store import formats, query, runs, trials

router = APIRouter(prefix="/v1", tags=["results"], dependencies=[READS])
_NOT_FILTERS = {"format", "columns", "partial", "offset", "limit", "tag", "threshold", "iou_threshold", "by"}
_RowReader = Callable[[Table], tuple[pa.Schema, Iterator[pa.Table]]]


@router.get("/tables/{name}", responses={200: {"content": {kind: {} for kind in formats.MEDIA_TYPES.values()}}})
async def table(
    house: TheHouse,
    request: Request,
    name: str,
    format: Literal["json", "csv", "parquet", "arrow", "packed"] = "json",
    columns: Annotated[str | None, Query(description="Names, separated by commas.")] = None,
    partial: Annotated[bool, Query(description="Allow results whose scoring is unfinished.")] = False,
    offset: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
    limit: Annotated[int | None, Query(ge=1, le=LARGEST_ID)] = None,
    tag: Annotated[list[str] | None, Query(description="Only runs with one of these tags.")] = None,
    threshold: Annotated[float | None, Query(ge=0, le=1, description="For matching; 0.25 by default.")] = None,
    iou_threshold: Annotated[float | None, Query(gt=0, le=1, description="For matching; 0.5 by default.")] = None,
    by: Annotated[str | None, Query(description="The factors that summaries are grouped by.")] = None,
) -> StreamingResponse:
    """A table, across runs. Any other parameter filters the column of its name: `run=3`, `level=25..50`."""
    given = request.query_params
    filters = {column: given.getlist(column) for column in given if column not in _NOT_FILTERS}
    zone, tags = house.settings.timezone, tag or []
    asked = query.Query(
        name, zone, filters, _names(columns), partial, offset, limit, tags, threshold, iou_threshold, _names(by)
    )
    return await _stream_table(house, asked, format, lambda found: (found.schema, found.pieces()))


@router.get("/runs/{run}/truth", responses={200: {"content": {formats.MEDIA_TYPES["parquet"]: {}}}})
async def get_ground_truth(house: TheHouse, run: Id, partial: bool = False) -> StreamingResponse:
    """As Parquet, the true boxes and crowds that count for each scored frame and detector of a run."""
    metrics_query = query.Query("frame_metrics", house.settings.timezone, {"run": [str(run)]}, ["frame"], partial)
    return await _stream_table(
        house, metrics_query, "parquet", lambda found: (ground_truth.SCHEMA, ground_truth.iter_ground_truth(found))
    )


async def _stream_table(house: House, asked: query.Query, format: str, read_rows: _RowReader) -> StreamingResponse:
    streamed = _streamed(_encoded(house, asked, format, read_rows))
    await anext(streamed)  # A bad query is refused before the reply has begun.
    return StreamingResponse(streamed, media_type=formats.MEDIA_TYPES[format])


def _names(listed: str | None) -> list[str] | None:
    return None if listed is None else [name.strip() for name in listed.split(",") if name.strip()]


def _encoded(house: House, asked: query.Query, format: str, read_rows: _RowReader) -> Generator[bytes]:
    with house.database.reading() as db:
        schema, pieces = read_rows(Table(db, asked))
        first = list(islice(pieces, 1))
        yield b""
        yield from formats.encode(format, schema, chain(first, pieces))


async def _streamed(encoded: Generator[bytes]) -> AsyncIterator[bytes]:
    """On one thread of its own, since the allocators keep a pool for each thread that a download has touched."""
    thread, loop = ThreadPoolExecutor(1, "table"), asyncio.get_running_loop()
    try:
        while (chunk := await loop.run_in_executor(thread, next, encoded, None)) is not None:
            yield chunk
    finally:
        thread.submit(encoded.close)
        thread.submit(pa.default_memory_pool().release_unused)
        thread.shutdown(wait=False)


@router.get("/frames/{frame}/image", response_class=FileResponse)
async def image(house: TheHouse, frame: Id, width: Annotated[int | None, Query(ge=16, le=4096)] = None) -> Response:
    """The frame's file, byte for byte; or for a frame that is resized, rendered or in a video, a PNG of it.

    With `width`, a JPEG that is at most so wide. A simulated frame says so in its file name and in a comment.
    """
    stored = await house.database.read(trials.frame, frame)
    if not stored["kept"]:
        raise GoneError(f"the image of frame {frame} was deleted to free disk")
    simulated = (await house.database.read(runs.brief, stored["run_id"])).simulated

    def get_file_name(extension: str) -> str:
        return f"frame-{format_frame_file_name(frame, extension, simulated)}"

    source = house.files.source(stored)
    if width:
        data = await house.executor.run("labd.worker.reports:thumbnail", source, width, deadline_s=120)
        media_type = "image/jpeg"
        headers = build_file_name_header(get_file_name("jpg")) | {"Cache-Control": "private, max-age=3600"}
    elif stored["resized"] or stored["position"] is not None or stored["recipe"]:
        data = await house.executor.run("labd.worker.media:render", source, deadline_s=120)
        media_type = "image/png"
        headers = build_file_name_header(get_file_name("png"))
    else:
        return stored_file(house, stored["sha256"], get_file_name)
    return Response(add_simulation_mark(data) if simulated else data, media_type=media_type, headers=headers)


@router.get("/frames/{frame}/patch", response_class=FileResponse)
async def get_pasted_patch(house: TheHouse, frame: Id) -> Response:
    """The patch that is pasted in a rendered frame: its file, or a PNG of a control that labd generated."""
    recipe = house.files.source(await house.database.read(trials.frame, frame)).recipe
    if recipe and recipe.values.get("control"):
        png = await house.executor.run("labd.worker.patches:render_control", recipe, deadline_s=120)
        return Response(png, media_type="image/png")
    if recipe and "patch" in recipe.files:
        return stored_file(house, recipe.files["patch"].name)
    raise NotFoundError(f"frame {frame} has no pasted patch")
