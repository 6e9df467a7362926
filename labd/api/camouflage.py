"""What a photosim run says, as numbers."""

import io
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from fastapi import APIRouter, Depends, Query, Request, Response
from sqlalchemy import Connection

from labd.analysis.tables import whole
from labd.api.asking import READS, Id, TheHouse
from labd.api.reports import Threshold
from labd.store import assets, formats, query, runs

if TYPE_CHECKING:
    from labd.analysis.camouflage import Assessment

router = APIRouter(prefix="/v1/runs/{run}/camouflage", tags=["results"], dependencies=[READS])
_NOT_FILTERS = {"run", "format", "partial", "threshold", "iou_threshold", "probability", "count"}
_NPY = "application/octet-stream"


async def _assessment(
    house: TheHouse,
    request: Request,
    run: Id,
    threshold: Threshold = None,
    iou_threshold: Annotated[float | None, Query(gt=0, le=1)] = None,
    partial: bool = False,
) -> Assessment:
    given = request.query_params
    only = {column: given.getlist(column) for column in given if column not in _NOT_FILTERS}
    asked = query.Query("", house.settings.timezone, partial=partial, threshold=threshold, iou_threshold=iou_threshold)

    def fetch(asset: int) -> bytes:
        with house.database.reading() as db:
            return house.files.read(assets.get(db, [asset])[0].sha256)

    def assess(db: Connection) -> Assessment:
        from labd.analysis.camouflage import Assessment  # With pandas, which is slow to import.

        def read(table: str, /, **filters: Any) -> Any:
            listed = {name: own if isinstance(own, list) else [str(own)] for name, own in filters.items()}
            return whole(db, replace(asked, table=table, filters=listed | {"run": [str(run)]}))

        return Assessment.of(read, fetch, runs.get(db, run), only)

    return await house.database.read(assess)


Assessed = Annotated[Any, Depends(_assessment)]


@router.get("/heat-map", response_class=Response, responses={200: {"content": {_NPY: {}, "text/csv": {}}}})
def heat_map(found: Assessed, format: Literal["npy", "csv"] = "npy") -> Response:
    """For each pixel, the mean confidence of the figures that cover it, or NaN. Filters must leave one series."""
    if format == "npy":
        np.save(sink := io.BytesIO(), found.heat_map())
    else:
        np.savetxt(sink := io.BytesIO(), found.heat_map(), "%.6g", ",", header=f"SIMULATED, run {found.run.id}")
    return Response(sink.getvalue(), media_type=_NPY if format == "npy" else formats.MEDIA_TYPES[format])


@router.get("/{name}", responses={200: {"content": {kind: {} for kind in formats.MEDIA_TYPES.values()}}})
def camouflage(
    found: Assessed,
    name: Literal["heights", "reach", "ranking", "hiding-places"],
    format: Literal["json", "csv", "parquet", "arrow"] = "json",
    probability: Annotated[float, Query(gt=0, le=1, description="What `reach` looks for.")] = 0.8,
    count: Annotated[int, Query(ge=1, le=100_000, description="Hiding places at each height.")] = 3,
) -> Response:
    """Any other parameter filters the table `objects`, from which these come: `background=forest.png`."""
    options: dict[str, list[float]] = {"reach": [probability], "hiding-places": [count]}
    table = pa.Table.from_pandas(getattr(found, name.replace("-", "_"))(*options.get(name, [])), preserve_index=False)
    return Response(formats.whole(format, table), media_type=formats.MEDIA_TYPES[format])
