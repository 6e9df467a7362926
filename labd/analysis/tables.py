"""The tidy tables. Nothing here is cached, so nothing is ever stale."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlalchemy import Connection

from labd.analysis import judging
from labd.analysis.judging import Judged, Vocabulary, reportable
from labd.analysis.matching import IOU, THRESHOLD
from labd.core.classes import class_name, folded
from labd.core.errors import ConflictError, InvalidError, nearest
from labd.core.plans import KINDS
from labd.core.scoring import BOX_FIELDS
from labd.core.trials import Role, Status
from labd.store import columns, formats, scenes, scorings
from labd.store.query import Filters, Query, canonical
from labd.store.selection import Detector, Passes, Runs, Selection, read_at
from labd_drivers.colors import PRESETS

if TYPE_CHECKING:
    import pandas as pd

_AGAINST_TRUTH = {"objects", "frame_metrics", "summaries"}


class Table:
    """A query, checked and ready. It reads from `db`, which must stay open until `pieces` is exhausted."""

    def __init__(self, db: Connection, query: Query) -> None:
        self.query, self.selection = query, Selection(db, query)
        self.vocabulary = Vocabulary()
        self.factors = None
        if query.by is not None:  # Different targets are different questions, so they are never pooled.
            by = [name for name in query.by if name != "segment"]  # Neither are segments, so naming it changes nothing.
            self.factors = self._checked(
                "by", [*by, *self.selection.factors.keys() & {"target"}], list(self.selection.factors)
            )
        names = self._checked("columns", query.columns or self._usual(), self._possible())
        self.schema = pa.schema(map(self.selection.schema.field, names))

        good = {"role": ["measure"]} | ({} if query.table == "trials" else {"status": ["ok"]})
        self.asked = good | query.filters
        self.detectors: list[Detector] = []
        if query.table in columns.OWN:
            if any(self.asked[name] != values for name, values in good.items()):
                raise InvalidError("only the frames of ok trials are scored; filter on status or role in frames")
            self.detectors = self.selection.detectors(self.asked.pop("detector", None))
        floors = {each.settings["min_confidence"] for each in self.detectors}
        self._usual_threshold = max(THRESHOLD, *floors) if len(floors) == 1 else THRESHOLD  # A plan's floor, if higher.
        self.threshold, self.iou = THRESHOLD, IOU
        """Of the runs that are being read."""
        self.filters = Filters(self.asked, self.selection.schema, query)
        self.needed = {*names, *self.asked, *(judging.NEEDS if query.table in _AGAINST_TRUTH else ())}
        self._classes: dict[int, set[str]] = {}
        if query.table == "classes":
            known = sorted({label for each in self.detectors for label in reportable(each)})
            self._checked("label", list(map(class_name, self.asked.get("label", ()))), known)
        self._refuse_slips()
        self._refuse_what_would_mislead()

    def pieces(self) -> Iterator[pa.Table]:
        """By run, trial, frame and detector. A column may be run-length or dictionary encoded."""
        skip, left = self.query.offset, self.query.limit
        for piece in self._rows():
            size = piece.num_rows
            piece = piece.slice(min(skip, size), None if left is None else min(left, size))
            skip = max(0, skip - size)
            if piece.num_rows:
                yield piece.select(self.schema.names)
            if left is not None and (left := left - piece.num_rows) == 0:
                return

    def judged(self, group: Runs, needed: set[str], filters: Filters) -> Iterator[tuple[Passes, Judged]]:
        truths = scenes.truth_of(self.selection.db, [run["run"] for run in group if run["truth"]])
        for frames in self.selection.frames(group, needed, filters):
            passes = self.selection.passes(frames, self.detectors)
            if passes.rows.num_rows:
                yield passes, judging.judge(passes, group, truths, self.vocabulary, self.threshold, self.iou)

    def objects(self, judged: Judged) -> tuple[dict[str, Any], NDArray[Any]]:
        truth, matches = judged.truth, judged.matches
        own = np.flatnonzero(~truth.crowd)
        numbers = {"confidence": matches.confidence[own], "iou": pa.array(matches.iou[own], from_pandas=True)}
        corners = dict(zip(BOX_FIELDS[:4], truth.boxes[own].astype(np.float32).T, strict=True))
        return {
            "object": judged.names.take(own),
            "label": self.vocabulary.names(truth.label[own]),
            **numbers,
            **corners,
        }, truth.frame[own]

    def _rows(self) -> Iterator[pa.Table]:
        name, selection = self.query.table, self.selection
        for group in selection.groups():
            self.threshold, self.iou = self._read_at(group[0])
            if name == "objects" and not any(run["truth"] for run in group):
                continue
            if name in {"classes", "summaries"}:
                self._classes = self._wanted_classes(group)
            if name == "trials":
                yield selection.trials(group, self.needed, self.filters)
            elif name == "frames":
                yield from selection.frames(group, self.needed, self.filters)
            elif name == "summaries":
                from labd.analysis.conditions import summaries  # With pandas and SciPy, which are slow to import.

                yield summaries(self, group)
            elif name in _AGAINST_TRUTH:
                for passes, judged in self.judged(group, self.needed, self.filters):
                    yield self._beside(passes, *(self.objects(judged) if name == "objects" else _metrics(judged)))
            else:
                for frames in selection.frames(group, self.needed, self.filters):
                    passes = selection.passes(frames, self.detectors)
                    yield self._beside(passes, *(self._boxes(passes) if name == "detections" else self.best(passes)))

    def _read_at(self, run: dict[str, Any]) -> tuple[float, float]:
        (threshold, iou), query = read_at(run), self.query
        if query.threshold is not None or query.table not in _AGAINST_TRUTH:
            threshold = query.threshold or 0
        return self._usual_threshold if threshold is None else threshold, query.iou_threshold or iou or IOU

    def _boxes(self, passes: Passes) -> tuple[dict[str, Any], NDArray[np.int64]]:
        own = np.flatnonzero(passes.boxes[:, 4] >= self.threshold) if self.threshold else slice(None)
        fields = {name: passes.boxes[own, index] for index, name in enumerate(BOX_FIELDS[:5]) if name in self.needed}
        return fields | {"label": self.vocabulary.names(self.vocabulary.of_boxes(passes)[own])}, passes.owner[own]

    def best(self, passes: Passes) -> tuple[dict[str, Any], NDArray[np.int64]]:
        """Each wanted class's best confidence in each frame, and 0 where it was not found."""
        codes, confidence = self.vocabulary.of_boxes(passes), passes.boxes[:, 4]
        best = np.zeros((passes.rows.num_rows, len(self.vocabulary)), np.float32)
        np.maximum.at(best, (passes.owner, codes), np.where(confidence >= self.threshold, confidence, 0))
        wanted = np.array(
            [[label in self._classes.get(each.request, ()) for label in self.vocabulary] for each in passes.detectors],
            bool,
        )
        owner, label = np.nonzero(wanted.reshape(len(passes.detectors), len(self.vocabulary))[passes.which])
        return {"label": self.vocabulary.names(label), "confidence": best[owner, label]}, owner

    def _beside(self, passes: Passes, fields: dict[str, Any], owner: NDArray[np.int64]) -> pa.Table:
        """Each row with its frame's columns. These are run-length encoded, since a frame's rows come together."""
        inner = self.filters.apply(pa.table(fields | {"": owner}))
        owner = inner[""].to_numpy()
        ends = np.flatnonzero(np.diff(owner, append=-1)) + 1
        outer = passes.rows.select([name for name in passes.rows.column_names if name in self.schema.names]).take(
            owner[ends - 1]
        )
        run_ends = pa.array(ends.astype(np.int32))
        encoded = [pa.RunEndEncodedArray.from_arrays(run_ends, column.combine_chunks()) for column in outer.columns]
        return pa.table([*inner.columns, *encoded], names=[*inner.column_names, *outer.column_names])

    def _usual(self) -> list[str]:
        dropped = self.selection.factors.keys() - self.factors if self.factors is not None else set()
        return [name for name in self.selection.usual if name not in dropped]

    def _possible(self) -> list[str]:
        return self._usual() if self.query.table == "summaries" else list(self.selection.schema.names)

    def _checked(self, parameter: str, names: list[str], known: list[str]) -> list[str]:
        if unknown := [name for name in names if name not in known]:
            raise InvalidError(f'{parameter}: there is no "{unknown[0][:100]}" here: {nearest(unknown[0], known)}')
        return list(dict.fromkeys(names))

    def _wanted_classes(self, group: Runs) -> dict[int, set[str]]:
        """By request: those in the filter, or else every class that is found anywhere in the run."""
        judged = {run["run"] for run in group if run["truth"] and self.query.table == "summaries"}
        wanting = [each for each in self.detectors if each.run in {run["run"] for run in group} - judged]
        named = set(map(class_name, self.asked.get("label", ())))
        found: dict[int, set[str]] = defaultdict(set)
        if wanting and not named:
            good = Filters({"role": ["measure"], "status": ["ok"]}, self.selection.schema, self.query)
            for frames in self.selection.frames(group, {"role", "status", "target"}, good):
                passes = self.selection.passes(frames, wanting)
                sure = passes.boxes[:, 4] >= (self.threshold or THRESHOLD)
                pairs = np.unique(passes.which[passes.owner[sure]] << 32 | passes.boxes[sure, 5].astype(np.int64))
                for which, label in zip((pairs >> 32).tolist(), (pairs & 0xFFFFFFFF).tolist(), strict=True):
                    found[passes.detectors[which].run].add(passes.detectors[which].labels[label])
                if "target" in frames.column_names:
                    for row in frames.group_by(["run", "target"]).aggregate([]).drop_null().to_pylist():
                        found[row["run"]].add(folded(row["target"]))
        return {
            each.request: set(reportable(each)) & (named or {*found[each.run], *(each.settings.get("classes") or ())})
            for each in wanting
        }

    def _refuse_slips(self) -> None:
        """A word that matches no row is an empty answer, unless it is nearly one that would."""
        known = {"status": get_args(Status), "role": get_args(Role), "kind": tuple(KINDS)}
        known["camera"] = tuple(
            name.partition(".")[0] for name in self.selection.factors if name.endswith(".exposure_us")
        )
        if self.detectors and not any(run["truth"] for run in self.selection.runs):
            known["label"] = tuple({label for each in self.detectors for label in each.labels})
        for name, values in self.query.filters.items():
            words = known.get(name) or (
                self.selection.words(name) if name in self.selection.factors and name != "file" else ()
            )
            for value in {canonical(name, value) for value in values}.difference(words, PRESETS):
                folded_words = {word.lower(): word for word in words}
                close = get_close_matches(
                    value.lower(), folded_words, 1, 0.75 * (name not in {"status", "role", "kind"})
                )
                if close := close or [word for word in folded_words if word.startswith(f"{value.lower()}-")]:
                    raise InvalidError(f'{name}: no row has "{value[:100]}": did you mean "{folded_words[close[0]]}"?')

    def _refuse_what_would_mislead(self) -> None:
        query, db, runs = self.query, self.selection.db, self.selection.runs
        if query.table not in _AGAINST_TRUTH and (query.iou_threshold or (query.threshold and not self.detectors)):
            raise InvalidError(f"{query.table} is not read at a threshold or an IoU")
        if query.by is not None and query.table != "summaries":
            raise InvalidError("by: only summaries are grouped")
        if query.table == "objects":
            if bare := [run["run"] for run in runs if not run["truth"] and "run" in query.filters and len(runs) == 1]:
                raise ConflictError(f"run {bare[0]} has no scene or labels; give it a scene, or read the table classes")
            self.detectors = [
                each for each in self.detectors if each.run in {run["run"] for run in runs if run["truth"]}
            ]
        thresholds = {run["run"]: self._read_at(run)[0] for run in runs}
        for each in self.detectors:
            if 0 < thresholds[each.run] < each.settings["min_confidence"]:
                raise InvalidError(
                    f"run {each.run} keeps no box of {each.name} under {each.settings['min_confidence']:g}, "
                    f"so it cannot be read at a threshold of {thresholds[each.run]:g}; "
                    "raise threshold, or leave that run out"
                )
        if query.partial or not self.detectors:
            return
        run_ids = sorted({each.run for each in self.detectors})
        short = scorings.shortfalls(db, run_ids, [each.request for each in self.detectors])
        if short := short + (scenes.shortfalls(db, run_ids) if query.table in _AGAINST_TRUTH else []):
            raise ConflictError(
                f"{'; '.join(short[:5])}. An unscored frame would look like a miss: wait, rescore, or ask for partial"
            )


def whole(db: Connection, query: Query) -> pd.DataFrame:
    found = Table(db, query)
    pieces = (formats.plain(piece, found.schema) for piece in found.pieces())
    table: pd.DataFrame = pa.concat_tables([found.schema.empty_table(), *pieces]).to_pandas()
    return table


def _metrics(judged: Judged) -> tuple[dict[str, Any], NDArray[np.int64]]:
    matches = judged.matches
    precision = {name: pa.array(getattr(matches, name), from_pandas=True) for name in ("map50", "map")}
    return {"boxes": matches.boxes, "labelled": judged.has_truth, **precision}, np.arange(len(matches.boxes))
