"""The rows that a query selects, read a bounded piece at a time. Small runs are read together, to spare round trips."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy import Connection

from labd.core.errors import InvalidError, NotFoundError, nearest
from labd.core.factors import show
from labd.core.plans import ON_THE_RIG
from labd.core.scoring import BOX_FIELDS
from labd.store import columns
from labd.store.query import Filters, Query
from labd.store.schema import condition_values, detectors, frames, requests, runs, scorings, steps, trials
from labd.store.trials import select_unchecked

FRAMES_AT_ONCE = 4000
RUNS_AT_ONCE = 500
Runs = list[dict[str, Any]]


@dataclass(frozen=True)
class Detector:
    """One run's request for a detector."""

    request: int
    run: int
    id: int
    name: str
    labels: list[str]
    settings: dict[str, Any]


@dataclass(frozen=True)
class Passes:
    """Scorings: each is one detector's pass over one frame."""

    rows: pa.Table
    """The frame's columns, and `detector`."""
    detectors: list[Detector]
    which: NDArray[np.int64]
    """For each row, an index into `detectors`."""
    boxes: NDArray[np.float32]
    owner: NDArray[np.int64]
    """For each box, its row. Rows come in order."""


class Selection:
    def __init__(self, db: Connection, query: Query) -> None:
        self.db, self.query = db, query
        self.runs = self._chosen_runs()
        self.factors = self._factor_types(self.runs)
        video = any(run["kind"] == "media" for run in self.runs)
        self.schema, self.usual = columns.schema_of(query.table, self.factors, query.zone, video)

    def groups(self) -> Iterator[Runs]:
        group: Runs = []
        size = 0
        for run in self.runs:
            full = size + run["frames_ok"] > FRAMES_AT_ONCE or len(group) == RUNS_AT_ONCE
            if group and (full or read_at(run) != read_at(group[0])):
                yield group
                group, size = [], 0
            group.append(run)
            size += run["frames_ok"]
        if group:
            yield group

    def detectors(self, wanted: list[str] | None) -> list[Detector]:
        """Two that have one name and are not the same are told apart as NAME@KEY."""
        r = requests.c
        query = sa.select(r.id, r.run_id, r.detector_id, r.name).where(_among(r.run_id, self.runs)).order_by(r.id)
        # A withdrawn detector's partial results are read only by name.
        found = self.db.execute(query.where(~r.withdrawn | r.name.in_(wanted or []))).all()
        known = {
            row.id: row
            for row in self.db.execute(
                sa.select(detectors).where(detectors.c.id.in_({row.detector_id for row in found}))
            )
        }
        exact = [f"{row.name}@{known[row.detector_id].key[:8]}" for row in found]
        namesakes = defaultdict(set)
        for row in found:
            namesakes[row.name].add(row.detector_id)
        if wanted and not self.runs:
            raise InvalidError(f"no run matches these filters: {', '.join(self.query.filters)}")
        if unknown := [name for name in wanted or [] if name not in namesakes and name not in exact]:
            raise InvalidError(
                f'detector: "{unknown[0][:100]}" has not scored these runs: {nearest(unknown[0], namesakes)}'
            )
        return [
            Detector(
                request,
                run,
                detector,
                full if len(namesakes[name]) > 1 else name,
                known[detector].labels,
                known[detector].settings,
            )
            for (request, run, detector, name), full in zip(found, exact, strict=True)
            if wanted is None or name in wanted or full in wanted
        ]

    def words(self, factor: str) -> list[str]:
        """Its values that are not numbers."""
        c = condition_values.c
        return list(
            self.db.scalars(
                sa.select(c.text).where(_among(c.run_id, self.runs), c.name == factor, c.text.is_not(None)).distinct()
            )
        )

    def count_words(self, run_id: int, factor: str) -> int:
        """Return the number of distinct text values that `factor` has in one run."""
        c = condition_values.c
        query = sa.select(sa.func.count(c.text.distinct())).where(c.run_id == run_id, c.name == factor)
        return self.db.execute(query).scalar_one()

    def trials(self, group: Runs, needed: Collection[str], filters: Filters) -> pa.Table:
        t = trials.c
        sources: dict[str, Any] = {"trial": t.id, "repeat": steps.c.repeat, "placement": steps.c.placement}
        sources |= {name: sa.cast(t[name], sa.Text) for name in ("readings", "controls")}
        names = [name for name in columns.STEP | columns.TRIAL if name == "trial" or name in needed]
        query = sa.select(
            t.run_id, steps.c.condition, *(sources[name] if name in sources else t[name] for name in names)
        )
        query = query.select_from(trials.outerjoin(steps, (steps.c.run_id == t.run_id) & (steps.c.step == t.step)))
        if (narrowed := self._named_trials()) is not None:
            query = query.where(narrowed)
        if self.query.table == "summaries" and not self.query.partial:
            # The bench may have changed since the last reference check, so later trials have no known segment yet.
            for run in group:
                if run["kind"] in ON_THE_RIG and not run["captured"]:
                    query = query.where(~select_unchecked(self.db, run["run"]))
        if statuses := self.query.filters.get("status"):
            query = query.where(t.status.in_(statuses))
        schema = pa.schema([("run", pa.int64()), ("condition", pa.int64()), *map(self.schema.field, names)])
        own = self._arrow(query.where(_among(t.run_id, group)).order_by(t.run_id, t.id), schema)

        places = pc.index_in(own["run"], pa.array([run["run"] for run in group]))
        for name, kind in columns.OF_RUN.items():
            if name in needed and name != "run":
                own = own.append_column(name, pa.array([run[name] for run in group], kind).take(places))
        own = filters.apply(own)
        if self.query.table == "trials" and self.query.limit and self.factors.keys().isdisjoint(self.query.filters):
            own = own.slice(0, self.query.offset + self.query.limit)
        if factors := [name for name in self.factors if name in needed]:
            own = self._with_factors(own, group, factors)
        return filters.apply(own.drop_columns("condition"))

    def frames(self, group: Runs, needed: Collection[str], filters: Filters) -> Iterator[pa.Table]:
        """Each with the needed columns of its trial."""
        own_trials = self.trials(group, needed, filters)
        if not own_trials.num_rows:
            return
        f, trial_ids = frames.c, own_trials["trial"].combine_chunks()
        sources = {"frame": f.id, "frame_width": f.width, "frame_height": f.height}
        names = [name for name in columns.FRAME if name == "frame" or name in needed]
        query = sa.select(f.trial_id, *(sources[name] if name in sources else f[name] for name in names))
        query = query.where(_among(f.run_id, group)).order_by(f.run_id, f.id)
        schema = pa.schema([("trial_id", pa.int64()), *map(self.schema.field, names)])
        paged, last = len(group) == 1, 0
        if paged:
            # Frames are numbered in the order of their trials, so a narrow choice reads only its stretch of a run.
            extent = sa.select(sa.func.min(f.id), sa.func.max(f.id), sa.func.count(f.trial_id.distinct()))
            ends = {trial_ids[0].as_py(), trial_ids[-1].as_py()}
            first, end, pictured = self.db.execute(extent.where(f.trial_id.in_(ends))).one()
            if pictured == len(ends):
                query, last = query.where(f.id <= end), first - 1
        while (
            piece := self._arrow(query.where(f.id > last).limit(FRAMES_AT_ONCE) if paged else query, schema)
        ).num_rows:
            last, more = piece["frame"][-1].as_py(), paged and piece.num_rows == FRAMES_AT_ONCE
            piece = filters.apply(piece.filter(pc.is_in(piece["trial_id"], trial_ids)))
            if piece.num_rows:
                outer = own_trials.take(pc.index_in(piece["trial_id"], trial_ids))
                yield pa.table([*outer.columns, *piece.columns[1:]], names=[*outer.column_names, *names])
            if not more:
                return

    def passes(self, own_frames: pa.Table, chosen: list[Detector]) -> Passes:
        """Only where a scoring was made and did not fail."""
        ids, run_ids = own_frames["frame"].to_numpy(), own_frames["run"].to_numpy()
        present = set(np.unique(run_ids).tolist())
        chosen = [detector for detector in chosen if detector.run in present]
        s = scorings.c
        query = sa.select(s.frame_id, s.detector_id, s.boxes).where(
            s.error.is_(None), s.detector_id.in_({each.id for each in chosen})
        )
        if len(ids) * 4 < ids.max() - ids.min():
            query = query.where(s.frame_id.in_(ids.tolist()))
        else:
            query = query.where(s.frame_id.between(int(ids.min()), int(ids.max())))
        place = dict(zip(ids.tolist(), zip(range(len(ids)), run_ids.tolist(), strict=True), strict=True))
        order = {(detector.run, detector.id): index for index, detector in enumerate(chosen)}
        found = sorted(
            (at[0], index, blob)
            for frame, detector, blob in self.db.execute(query).all()
            if (at := place.get(frame)) and (index := order.get((at[1], detector))) is not None
        )
        rows, which, blobs = zip(*found, strict=True) if found else ((), (), ())
        counts = np.fromiter(map(len, blobs), np.int64, len(blobs)) // (4 * len(BOX_FIELDS))
        indices = np.array(which, np.int64)
        named = own_frames.take(np.array(rows, np.int64)).append_column(
            "detector", pa.array([each.name for each in chosen], pa.string()).take(indices)
        )
        boxes = np.frombuffer(b"".join(blobs), "<f4").reshape(-1, len(BOX_FIELDS))
        return Passes(named, chosen, indices, boxes, np.repeat(np.arange(len(blobs)), counts))

    def _chosen_runs(self) -> Runs:
        r, query = runs.c, self.query
        asked = {name: values for name, values in query.filters.items() if name in columns.OF_RUN}
        found = sa.select(r.rig, r.id.label("run"), r.name, r.kind, r.simulated, r.scene, r.frames_ok)
        found = found.add_columns(r.truth, r.tags, r.factors, r.captured)
        if named := query.ids("run"):
            found = found.where(r.id.in_(named))
        elif (narrowed := self._named_trials()) is not None:
            found = found.where(r.id.in_(sa.select(trials.c.run_id).where(narrowed)))
        every = [dict(row) for row in self.db.execute(found.order_by(r.id)).mappings()]
        table = pa.Table.from_pylist(every, pa.schema(columns.OF_RUN))
        kept = set(Filters(asked, table.schema, query).apply(table)["run"].to_pylist())
        if missing := named - {run["run"] for run in every}:
            raise NotFoundError(f"there is no run {min(missing)}")
        return [
            run
            for run in every
            if run["run"] in kept
            and (not query.tags or not set(query.tags).isdisjoint(run["tags"]))
            # A calibration's frames are no experiment, so they come only when asked for.
            and (run["kind"] != "calibration" or {"run", "kind"} & asked.keys())
        ]

    def _named_trials(self) -> sa.ColumnElement[bool] | None:
        """Lets a question about one frame or trial cost the same however much is stored."""
        if named := self.query.ids("frame"):
            return trials.c.id.in_(sa.select(frames.c.trial_id).where(frames.c.id.in_(named)))
        return trials.c.id.in_(named) if (named := self.query.ids("trial")) else None

    def _factor_types(self, chosen: Runs) -> dict[str, pa.DataType]:
        """A factor is a number unless one of its values is not."""
        worded = {name for run in chosen for name, words in run["factors"].items() if words}
        names = sorted({name for run in chosen for name in run["factors"]}, key=lambda name: ("." in name, name))
        return {name: pa.string() if name in worded else pa.float64() for name in names}

    def _with_factors(self, own: pa.Table, group: Runs, names: list[str]) -> pa.Table:
        """Reads only the stretch of conditions that these trials have."""
        c, span = condition_values.c, pc.min_max(own["condition"]).as_py()
        parts = [(name, c.number, pa.float64()) for name in names]
        parts += [(name, c.text, pa.string()) for name in names if self.factors[name] == pa.string()]
        cells = (sa.func.max(sa.case((c.name == name, column))) for name, column, _ in parts)
        query = sa.select(c.run_id, c.condition, *cells).where(_among(c.run_id, group), c.name.in_(names))
        query = query.where(c.condition.between(span["min"] or 0, span["max"] or 0)).group_by(c.run_id, c.condition)
        fields = [
            ("run", pa.int64()),
            ("condition", pa.int64()),
            *((f"{name} {kind}", kind) for name, _, kind in parts),
        ]
        found = self._arrow(query, pa.schema(fields))
        places = pc.index_in(*(pc.add(pc.shift_left(table["run"], 32), table["condition"]) for table in (own, found)))
        for name in names:
            values = found[f"{name} double"]
            if self.factors[name] == pa.string():
                numbers = [number if number is None else show(number) for number in values.to_pylist()]
                values = pc.coalesce(found[f"{name} string"], pa.array(numbers, pa.string()))
            own = own.append_column(name, values.take(places))
        return own

    def _arrow(self, query: sa.Select[Any], schema: pa.Schema) -> pa.Table:
        rows = self.db.execute(query).all()
        return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()


def read_at(run: dict[str, Any]) -> tuple[float | None, float | None]:
    """The threshold and the IoU that a run has for its own."""
    truth = run["truth"] or {}
    return truth.get("threshold"), truth.get("iou")


def _among(column: sa.Column[int], chosen: Runs) -> sa.ColumnElement[bool]:
    """Written into the statement, since there can be more runs than a database allows parameters."""
    return column.in_(sa.bindparam(None, [run["run"] for run in chosen], expanding=True, literal_execute=True))
