"""Gathers a comparison, and has the worker draw it."""

from typing import TYPE_CHECKING

import pyarrow as pa
from sqlalchemy import Connection

from labd.core.scoring import Source
from labd.daemon.house import House
from labd.daemon.reports import DRAW_S
from labd.store import formats, runs, trials
from labd.store.query import Query

if TYPE_CHECKING:
    from labd.figures.sides import Sides


def table(db: Connection, physical: int, digital: list[int], asked: Query, format: str) -> bytes:
    from labd.analysis.comparison import compare  # With pandas and SciPy, which are slow to import.

    found = pa.Table.from_pandas(compare(db, physical, digital, asked).table, preserve_index=False)
    return formats.whole(format, found)


async def report(house: House, physical: int, digital: list[int], asked: Query) -> str:
    def gather(db: Connection) -> tuple[Sides, dict[int, Source]]:
        from labd.analysis.comparison import compare
        from labd.figures.sides import Sides

        found = compare(db, physical, digital, asked)
        sides = Sides(runs.get(db, physical), found.table, found.factors, asked.partial)
        shown = {int(frame) for rows in sides.pictured() for frame in (*rows.physical_frame, *rows.digital_frame)}
        stored = (trials.frame(db, frame) for frame in shown)
        return sides, {frame["id"]: house.files.source(frame) for frame in stored if frame["kept"]}

    gathered = await house.database.read(gather)
    page: str = await house.executor.run(
        "labd.worker.reports:comparison_html", *gathered, deadline_s=DRAW_S, files_optional=True
    )
    return page
