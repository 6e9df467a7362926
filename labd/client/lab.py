"""The client's front door."""

from __future__ import annotations  # Or a notebook could show no signature that names a lazy import.

import uuid
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from labd.client import plans
from labd.client.connection import PATIENT, Connection
from labd.client.display import Runs
from labd.client.patches import Patches
from labd.client.plans import PlanSource
from labd.client.run import Run
from labd.client.scenes import Scenes
from labd.client.studies import Studies
from labd.core import runs
from labd.core.assets import Asset
from labd.core.errors import InvalidError
from labd.core.rigs import RigStatus

if TYPE_CHECKING:
    import pandas as pd
    from PIL.Image import Image


class Lab:
    """One daemon: by default `LABD_URL` with `LABD_TOKEN`, or else the one on this machine."""

    def __init__(self, url: str | None = None, token: str | None = None, ca_file: str | Path | None = None) -> None:
        self.connection = Connection(url, token, ca_file)
        self.scenes = Scenes(self.connection)
        self.patches = Patches(self.connection)
        self.studies = Studies(self.connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def submit(self, plan: PlanSource, key: str | None = None) -> Run:
        """Queues a plan, from a file or a dict. Submitting again with the same `key` returns the same run."""
        return Run.of(self, self._post(plan, headers={"Idempotency-Key": key or uuid.uuid4().hex}))

    def dry_run(self, plan: PlanSource) -> runs.DryRun:
        return runs.DryRun(**self._post(plan, params={"dry_run": True}))

    def run(self, run: int) -> Run:
        return Run.of(self, self.connection.json("GET", f"/v1/runs/{int(run)}"))

    def runs(self, state: str | Iterable[str] = (), limit: int = 100, rig: str | None = None) -> Runs:
        params = {"state": [str(each) for each in ([state] if isinstance(state, str) else state)], "limit": limit}
        params |= {"rig": rig} if rig else {}
        return Runs(runs.Run(**fields) for fields in self.connection.json("GET", "/v1/runs", params=params))

    def rig(self, name: str | None = None) -> RigStatus:
        """By default the daemon's own."""
        return RigStatus(**self.connection.json("GET", f"/v1/rigs/{quote(name)}")) if name else self.rigs()[0]

    def rigs(self) -> list[RigStatus]:
        """Every rig on the daemon's database, its own first."""
        return [RigStatus(**fields) for fields in self.connection.json("GET", "/v1/rigs")]

    def trials(self, **query: Any) -> pd.DataFrame:
        """Every attempt, whatever its status. See `table`."""
        return self.table("trials", **query)

    def frames(self, **query: Any) -> pd.DataFrame:
        """The frames of `ok` trials. See `table`."""
        return self.table("frames", **query)

    def detections(self, **query: Any) -> pd.DataFrame:
        """One row per box; a frame in which nothing was found has none. See `table`."""
        return self.table("detections", **query)

    def classes(self, **query: Any) -> pd.DataFrame:
        """Each frame's best confidence for the classes in `label`, and 0 on a miss. It needs no scene."""
        return self.table("classes", **query)

    def objects(self, **query: Any) -> pd.DataFrame:
        """Each true object's confidence in each frame, and 0 on a miss. See `table`."""
        return self.table("objects", **query)

    def frame_metrics(self, **query: Any) -> pd.DataFrame:
        """Each frame's count of boxes, and its mAP where there is truth. See `table`."""
        return self.table("frame_metrics", **query)

    def summaries(self, by: Iterable[str] | None = None, **query: Any) -> pd.DataFrame:
        """Each object's mean, spread and interval per condition, with the pooled mAP. `by` keeps only some factors."""
        return self.table("summaries", by=by if by is None or isinstance(by, str) else ",".join(by), **query)

    def table(self, name: str, /, columns: Iterable[str] | None = None, **filters: Any) -> pd.DataFrame:
        """Each keyword filters its column: by a value, a list of values, or a `slice` that includes both ends.

        `partial=True` allows results whose scoring is unfinished; `limit` and `offset` page.
        """
        from labd.client.frames import to_pandas  # pandas takes longer to import than all the rest.

        params = _params(filters)
        if columns is not None:
            params["columns"] = [columns if isinstance(columns, str) else ",".join(columns)]
        data = self.connection.content(f"/v1/tables/{name}", params=params | {"format": ["packed"]}, timeout=PATIENT)
        return to_pandas(data)

    def compare(self, physical: int | Run, *digital: int | Run, **options: Any) -> pd.DataFrame:
        """A row for each counterpart, condition and object. Options: `threshold`, `iou_threshold` and `partial`."""
        from labd.client.frames import to_pandas

        return to_pandas(self.compared("arrow", physical, *digital, **options))

    def compared(self, format: str, physical: int | Run, *digital: int | Run, **options: Any) -> bytes:
        """The same as a file: `csv`, `json`, `parquet` or `arrow`."""
        return self._comparison("", physical, digital, options | {"format": format})

    def comparison_report(self, physical: int | Run, *digital: int | Run, **options: Any) -> str:
        """One page of HTML, with the pictures side by side."""
        return self._comparison("/report", physical, digital, options).decode()

    def image(self, frame: int, boxes: bool = True, detector: str | None = None, threshold: float = 0.25) -> Image:
        """A frame, with one detector's boxes in yellow and the true objects in green."""
        from labd.figures.boxes import picture, with_boxes

        image = picture(self.image_bytes(frame))
        if not boxes:
            return image
        scored = self.frame_metrics(frame=frame, detector=detector, columns=["simulated", "detector", "map50"])
        if scored.empty:
            return image
        first = scored.iloc[0]
        found = self.detections(frame=frame, detector=first.detector, threshold=threshold)
        note = f"{'SIMULATED, ' * bool(first.simulated)}{first.detector}, threshold {threshold:g}"
        return with_boxes(image, found, self.objects(frame=frame, detector=first.detector), note)

    def image_bytes(self, frame: int) -> bytes:
        """A frame's file, as it was captured or uploaded; or a PNG, if it is rendered, resized or in a video."""
        return self.connection.content(f"/v1/frames/{int(frame)}/image")

    def asset(self, asset: int) -> Asset:
        return Asset(**self.connection.json("GET", f"/v1/assets/{int(asset)}"))

    def asset_bytes(self, asset: int) -> bytes:
        return self.connection.content(f"/v1/assets/{int(asset)}/file", timeout=PATIENT)

    def _comparison(self, route: str, physical: object, digital: object, options: dict[str, Any]) -> bytes:
        if not digital:
            raise InvalidError("name at least one digital run to compare with")
        params = _params({"physical": physical, "digital": digital, **options})
        return self.connection.content(f"/v1/compare{route}", params=params, timeout=PATIENT)

    def _post(self, plan: PlanSource, **options: Any) -> Any:
        document = plans.prepare(self.connection, plan)
        return self.connection.json("POST", "/v1/runs", content=plans.body(document), timeout=PATIENT, **options)


def _params(given: dict[str, Any]) -> dict[str, list[str]]:
    return {name: _texts(name, value) for name, value in given.items() if value is not None}


def _texts(column: str, value: Any) -> list[str]:
    if isinstance(value, slice):
        return ["..".join("" if end is None else _texts(column, end)[0] for end in (value.start, value.stop))]
    if isinstance(value, runs.Run):
        return [str(value.id)]
    if isinstance(value, date):
        return [value.isoformat()]
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [str(value)]
    if texts := [text for each in value for text in _texts(column, each)]:
        return texts
    raise ValueError(f"{column}: an empty list matches nothing; leave the filter out to match everything")
