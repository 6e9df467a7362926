"""Gathers what a run's figures and report show, and has the worker draw it."""

import functools
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection

from labd.analysis.tables import whole
from labd.core.scoring import Source
from labd.daemon.house import House
from labd.figures.charts import caption, chart_named, charts_of, drawing, varied
from labd.figures.contents import Chart, Contents, Drawing, Fetch, Read
from labd.store import assets, events, runs, trials
from labd.store.query import Query

if TYPE_CHECKING:
    import pandas as pd

DRAW_S = 600
MOST_PICTURES = 60


def charts(db: Connection, house: House, run: int) -> list[Chart]:
    return charts_of(_reader(db, house, run, True, None), runs.get(db, run))


async def figure(house: House, run: int, name: str, format: str, partial: bool, threshold: float | None) -> bytes:
    def gather(db: Connection) -> Drawing:
        read, detail = _reader(db, house, run, partial, threshold), runs.get(db, run)
        return drawing(read, _fetcher(db, house), detail, chart_named(charts_of(read, detail), name))

    drawn: bytes = await house.executor.run(
        "labd.worker.reports:figure", await house.database.read(gather), format, deadline_s=DRAW_S
    )
    return drawn


async def report(house: House, run: int, partial: bool, threshold: float | None) -> str:
    def gather(db: Connection) -> tuple[Contents, list[tuple[str, Source]]]:
        read, detail = _reader(db, house, run, partial, threshold), runs.get(db, run)
        drawings = [drawing(read, _fetcher(db, house), detail, chart) for chart in charts_of(read, detail)]
        logged = events.since(db, 0, run, limit=100_000)
        contents = Contents(detail, house.settings.timezone.key, read("trials"), drawings, logged)
        return contents, _contact_sheet(db, house, read("trials", status="ok"))

    page: str = await house.executor.run(
        "labd.worker.reports:html", *await house.database.read(gather), deadline_s=DRAW_S, files_optional=True
    )
    return page


def _contact_sheet(db: Connection, house: House, good: pd.DataFrame) -> list[tuple[str, Source]]:
    """A frame of each condition, or of an even choice of them."""
    factors = varied(good)
    firsts = good.drop_duplicates(factors).sort_values(factors) if factors else good.head(1)
    chosen = firsts.iloc[:: max(1, -(-len(firsts) // MOST_PICTURES))].to_dict("records")
    found = ((caption(trial, factors), trials.first_frame(db, trial["trial"])) for trial in chosen)
    return [(words, house.files.source(frame)) for words, frame in found if frame]


def _fetcher(db: Connection, house: House) -> Fetch:
    return lambda asset: house.files.read(assets.get(db, [asset])[0].sha256)


def _reader(db: Connection, house: House, run: int, allow_partial: bool, threshold: float | None) -> Read:
    @functools.cache
    def cached(
        table: str, columns: tuple[str, ...], by: tuple[str, ...] | None, partial: bool, filters: Any
    ) -> pd.DataFrame:
        asked = {name: [str(value)] for name, value in (("run", run), *filters)}
        options: dict[str, Any] = {"by": list(by)} if by is not None else {}
        options |= {"threshold": threshold} if table in {"summaries", "objects"} else {}
        return whole(db, Query(table, house.settings.timezone, asked, list(columns), partial, **options))

    def read(table: str, columns: Any = (), by: Any = None, partial: bool = False, **filters: Any) -> pd.DataFrame:
        return cached(table, tuple(columns), by, partial or allow_partial, tuple(filters.items()))

    return read
