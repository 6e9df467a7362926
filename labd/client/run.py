"""One run, as a notebook holds it."""

from __future__ import annotations  # Or a notebook could show no signature that names a lazy import.

import time
import warnings
from functools import partial as bind
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from pydantic import PrivateAttr
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from labd.client.camouflage import assess
from labd.client.connection import PATIENT, UnreachableError
from labd.client.display import as_html
from labd.core import runs
from labd.core.errors import LabdError
from labd.core.plans import COMPUTED
from labd.core.runs import FINISHED, Event, RunDetail, State
from labd.figures.charts import chart_named, drawing
from labd.figures.contents import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from labd.analysis.camouflage import Assessment
    from labd.client.lab import Lab

REDRAW_S = 0.5
OUTAGE_S = 600
"""How long `wait` bears with a daemon that is restarting."""


class Run(RunDetail):
    """Its fields are as they were when last fetched; each method brings them up to date."""

    _lab: Lab = PrivateAttr()

    @classmethod
    def of(cls, lab: Lab, fields: dict[str, Any]) -> Self:
        run = cls(**fields)
        run._lab = lab
        return run

    def __repr__(self) -> str:
        name = f' "{self.name}"' if self.name else ""
        marks = (", simulated" if self.simulated else "") + (f": {self.message}" if self.message else "")
        return f"<run {self.id}{name} {self.state}, {self.progress.steps_ok}/{self.progress.steps} steps{marks}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return as_html([self])

    @property
    def lab(self) -> Lab:
        return self._lab

    def refresh(self) -> Self:
        return self._call("GET")

    def pause(self) -> Self:
        return self._call("POST", "/pause")

    def resume(self) -> Self:
        return self._call("POST", "/resume")

    def cancel(self) -> Self:
        return self._call("POST", "/cancel")

    def confirm(self) -> Self:
        return self._call("POST", "/confirm", json={"message": self.message if self.state is State.WAITING else None})

    def declare_setup(self, **factors: float | str) -> Self:
        """Say what stands on the run's bench, in place of confirming what the run expected. No factor means bare."""
        self._lab.connection.json("PUT", f"/v1/rigs/{quote(self.rig)}/setup", json={"values": factors})
        return self.refresh()

    def redo(self, setup: int | None = None) -> Self:
        return self._call("POST", "/redo", json={"setup": setup})

    def rescore(self, *detectors: str | dict[str, Any], **options: Any) -> Self:
        """The options are a plan's: `min_confidence`, `input_size`, `classes` and `nms_iou`."""
        return self._call("POST", "/rescore", json={"detectors": detectors, **options}, timeout=PATIENT)

    def imitate(self, method: str, **fields: Any) -> Run:
        """Queues its digital counterpart: `plain`, `matched` or `twin`. The fields are a digital plan's."""
        name = f"{self.name or f'run {self.id}'}, {method}"[-200:]
        return self._lab.submit({"kind": "digital", "name": name, "imitate": self.id, "method": method, **fields})

    def attach(self, scene: str, as_drawn: bool = False) -> Self:
        return self._call("PUT", "/scene", json={"scene": scene, "as_drawn": as_drawn})

    def annotate(self, name: str | None = None, tags: list[str] | None = None, notes: str | None = None) -> Self:
        """Replaces whichever is given."""
        return self._call("PATCH", json={"name": name, "tags": tags, "notes": notes})

    def reorder(self, priority: int | None = None, before: int | None = None) -> Self:
        return self._call("PATCH", json={"priority": priority, "before": before})

    def delete(self, only_frames: bool = False) -> None:
        self._lab.connection.json("DELETE", f"/v1/runs/{self.id}{'/frames' if only_frames else ''}", timeout=PATIENT)

    def events(self) -> list[Event]:
        found: list[Event] = []
        path = f"/v1/runs/{self.id}/events"
        while page := self._lab.connection.json("GET", path, params={"after": found[-1].id} if found else {}):
            found += [Event(**event) for event in page]
        return found

    def figures(self) -> list[str]:
        """The names that `figure` takes."""
        return [chart.name for chart in self._charts()]

    def figure(self, name: str | None = None, partial: bool = False, threshold: float | None = None) -> Figure:
        """One of the report's figures, by default the first, for Matplotlib to show, change or save."""
        from labd.figures.drawing import draw

        def read(table: str, **query: Any) -> Any:
            query |= {"threshold": threshold} if table in {"summaries", "objects"} else {}
            reader: Any = self._lab.summaries if table == "summaries" else bind(self._lab.table, table)
            return reader(**{"run": self.id, "partial": partial} | query)

        charts = self._charts()
        chart = chart_named(charts, name or next((each.name for each in charts), ""))
        return draw(drawing(read, self._lab.asset_bytes, self.refresh(), chart))

    def camouflage(self, **filters: Any) -> Assessment:
        """A photosim run's heights, ranking, hiding places and heat maps. See `client.camouflage.assess`."""
        return assess(self, **filters)

    def report(self, partial: bool = False, threshold: float | None = None) -> str:
        """One page of HTML that needs nothing else."""
        params = {"partial": partial} | ({} if threshold is None else {"threshold": threshold})
        return self._lab.connection.content(f"/v1/runs/{self.id}/report", params=params, timeout=PATIENT).decode()

    def export(self, folder: str | Path, images: bool = True, partial: bool = False) -> None:
        from labd.client.export import export

        export(self.refresh(), Path(folder), images, partial)

    def wait(self, timeout_s: float | None = None, progress: bool = True) -> Self:
        """Until the run has finished. A failed run is an error; one that is cancelled or incomplete, a warning."""
        self.follow(timeout_s, progress)
        if self.state is State.FAILED:
            raise LabdError(f"run {self.id} failed: {self.message}")
        if self.state is not State.COMPLETED:
            warnings.warn(f"run {self.id} is {self.state}: {self.message}", stacklevel=2)
        return self

    def follow(self, timeout_s: float | None = None, progress: bool = True) -> Self:
        """As `wait`, but it returns however the run ends."""
        began = heard = time.monotonic()
        console = Console(stderr=True, quiet=not progress, markup=False, highlight=False)
        columns = (
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[left]}", markup=False),
        )
        with Progress(*columns, console=console, auto_refresh=False, disable=not progress) as bars:
            steps, scored, said = bars.add_task("", left=""), bars.add_task("scored", left=""), None
            while True:
                try:
                    self._call("GET", params={"wait_s": REDRAW_S, "brief": True})
                    if self.state in FINISHED:
                        self.refresh()
                    heard = time.monotonic()
                except UnreachableError:
                    if time.monotonic() - heard > OUTAGE_S:
                        raise
                    time.sleep(REDRAW_S)
                done, left = self.progress, f"{duration(self.time_left_s)} left" if self.time_left_s else ""
                if self.state is State.RUNNING and self.kind in COMPUTED and self.message:
                    left = ", ".join(filter(None, (left, self.message)))
                bars.update(scored, total=done.scorings, completed=done.scorings_done, visible=bool(done.scorings))
                title = f"run {self.id} {self.state}"
                bars.update(
                    steps, description=title, total=done.steps, completed=done.steps_ok, left=left, refresh=True
                )
                if said != (said := self.advice()) and said:
                    console.print(said)
                if self.state in FINISHED:
                    return self
                if timeout_s is not None and time.monotonic() - began > timeout_s:
                    raise TimeoutError(f"after {timeout_s:g} s, {self}")

    def advice(self) -> str | None:
        if self.state is State.WAITING:
            return f"{self.message} To confirm: labd confirm {self.id}"
        return f"{self.state}: {self.message}" if self.state in {State.STALLED, State.PAUSED} else None

    def _charts(self) -> list[Chart]:
        return [Chart(**each) for each in self._lab.connection.json("GET", f"/v1/runs/{self.id}/figures")]

    def _call(self, method: str, action: str = "", **options: Any) -> Self:
        fields = self._lab.connection.json(method, f"/v1/runs/{self.id}{action}", **options)
        vars(self).update(vars((RunDetail if "plan" in fields else runs.Run)(**fields)))
        return self


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    return f"{seconds:.0f} s" if seconds < 100 else f"{minutes} min" if minutes < 100 else f"{seconds / 3600:.1f} h"
