"""Puts small runs in a store, as the lanes would."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from labd.analysis.tables import Table
from labd.core.conditions import Condition, Design, Step
from labd.core.scoring import Identity, Scored, Scoring
from labd.core.trials import FrameRecord, TrialRecord
from labd.store import designs, formats, runs, scorings, trials
from labd.store.query import Query

NOON = datetime(2027, 1, 5, 12, tzinfo=UTC)


def detector(weights="a", model="yolo.pt"):
    return Identity(
        model=model, family="test", weights_sha256=weights, settings={"min_confidence": 0.01}, labels=("cup", "=cat")
    )


def make_run(database, conditions, detectors=(), name="", steps=None, **fields):
    steps = steps or [Step(number + 1, number) for number in range(len(conditions))]
    with database.writing() as db:
        known = {"kind": "physical", "simulated": True, "plan": {}, "provenance": {}, "priority": 0}
        known |= {"captured": True, **fields}
        run = runs.create(db, rig="r", name=name, submitted_by="t", request_sha256="", steps=len(steps), **known)
        designs.save(db, run, Design([Condition(values) for values in conditions], steps))
        for each in detectors:
            scorings.request(db, run, each)
    return run


def add_trial(database, run, step, hashes=("0",), **fields):
    at = NOON + timedelta(days=step or 0)
    pictures = [FrameRecord("cam", at, sha256, 64, 48, 100.0, 0.0) for sha256 in hashes]
    with database.writing() as db:
        return trials.add(db, run, TrialRecord(at, step, frames=pictures, **{"segment": 1} | fields))


def score_all(database, boxes=lambda frame: [[1, 2, 3, 4, 0.5, 0]], most=10**6):
    with database.writing() as db:
        for asked in scorings.owed(db, "r"):
            ids = [frame["id"] for frame in scorings.unscored(db, asked, 0, most)]
            results = [Scoring(np.array(boxes(frame), "<f4").tobytes()) for frame in ids]
            scorings.add(db, asked, ids, Scored(results, "test"))


def read(database, table, columns=None, partial=False, offset=0, limit=None, options=None, **filters):
    asked = {name: value if isinstance(value, list) else [str(value)] for name, value in filters.items()}
    with database.reading() as db:
        found = Table(db, Query(table, ZoneInfo("Asia/Tokyo"), asked, columns, partial, offset, limit, **options or {}))
        return pa.concat_tables(
            [found.schema.empty_table(), *(formats.plain(piece, found.schema) for piece in found.pieces())]
        )
