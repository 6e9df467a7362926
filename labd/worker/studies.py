"""An observer study's pictures, statistics and report."""

from pathlib import Path

import pyarrow as pa

from labd.core.errors import ConflictError
from labd.core.scoring import Source
from labd.core.simulation_mark import add_simulation_mark
from labd.core.studies import Analysis, Criteria, FigureName, StudyDetail
from labd.imaging.threads import POOL
from labd.observers import figures, report
from labd.observers.analysis import analyze
from labd.observers.sheets import read_trials
from labd.worker.media import render
from labd.worker.reports import MATPLOTLIB


def pictures(sources: list[Source]) -> list[bytes]:
    """Return each of a photosim run's frames as a PNG that is marked as simulated."""
    return [add_simulation_mark(png) for png in POOL.map(render, sources)]


def analysis(trials: pa.Table, criteria: Criteria, title: str) -> Analysis:
    return analyze(trials.to_pandas(), criteria, title)


def analysis_of_csv(data: bytes, criteria: Criteria, px_per_deg: float | None) -> Analysis:
    return analyze(read_trials([("the CSV", data)], criteria.factors, px_per_deg), criteria, "Uploaded trials")


def figure(found: Analysis, name: FigureName, format: str) -> bytes:
    with MATPLOTLIB:
        return figures.draw(found, name).encoded(format)


def html(trials: pa.Table, criteria: Criteria, study: StudyDetail, files: dict[int, Path]) -> str:
    try:
        found: Analysis | str = analysis(trials, criteria, study.title)
    except ConflictError as error:
        found = str(error)
    kept = [each for each in study.stimuli if each.stimulus in files and files[each.stimulus].is_file()]
    thumbnails = {each.stimulus: report.thumbnail(each, files[each.stimulus].read_bytes()) for each in kept}
    with MATPLOTLIB:
        return report.render(found, study, thumbnails)
