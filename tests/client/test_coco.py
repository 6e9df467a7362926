"""The code in an export's README gives pycocotools the mAP of labd's own tables."""

import json
from contextlib import closing
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.analysis import ground_truth
from labd.analysis.tables import Table
from labd.client import coco
from labd.core.scoring import Identity, Scored, Scoring
from labd.core.truth import TrueBox
from labd.store import formats, scenes, scorings
from labd.store.database import Database
from labd.store.migrate import migrate
from labd.store.query import Query
from tests.store.filling import add_trial, make_run, read

LABELS = ("cup", "person", "dining table", "Würfel")
STEP_COUNT = 12
DETECTOR_SETTINGS = {"a/b": {}, "A_b": {"classes": ["cup", "Würfel"]}, "no boxes": {}, "unfinished": {}}


@pytest.fixture
def database(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/labd.db")) as opened:
        migrate(opened)
        yield opened


def generate_truth(rng):
    """Return boxes on a coarse grid, so that IoUs tie and fall exactly on thresholds."""
    boxes = []
    for index in range(rng.integers(0, 9)):
        x, y = rng.integers(0, 5, 2) * 5.0
        crowd = bool(rng.random() < 0.25)
        side = 30 if crowd else 10
        boxes.append(TrueBox(str(rng.choice([*LABELS, "unknown"])), x, y, x + side, y + side, f"object-{index}", crowd))
    return boxes


def generate_detections(rng, truth, classes):
    rows = []
    for box in [*truth, *truth, *generate_truth(rng)]:
        if box.label in classes:
            offsets = rng.choice([0, 0, 1, 2.5, 1e-4, -1e-4], 4)
            confidence = rng.choice([0.1, 0.25, 0.69999, 0.7, 0.7, 0.9])
            rows.append(
                [*np.add([box.x1, box.y1, box.x1 + 10, box.y1 + 10], offsets), confidence, LABELS.index(box.label)]
            )
    if rng.random() < 0.1:  # These push the others of their class beyond COCO's limit of 100 boxes.
        rows += [[100, 100, 110, 110, 0.95, 0]] * 99 * ("cup" in classes)
    return np.array(rows, "<f4")


def create_run(database, seed, threshold, scene=None):
    """Store a partly labelled, partly scored run with crowds, ties, an ignored class and over 100 boxes in a frame."""
    rng = np.random.default_rng(seed)
    conditions = [
        {"file": f"{step}.jpg"} | ({"level": float(step % 3)} if step > 1 else {}) for step in range(STEP_COUNT)
    ]
    run_id = make_run(
        database, conditions, kind="media", scene=scene, truth={"ignore": ["dining table"], "threshold": threshold}
    )
    truths = [generate_truth(rng) for _ in conditions]
    for step in range(1, STEP_COUNT + 1):
        add_trial(database, run_id, step, segment=1 + step // 7)
    with database.writing() as db:
        for step, truth in enumerate(truths[:-2], 1):
            scenes.set_truth(db, run_id, step, {"cam": truth})
        for name, settings in DETECTOR_SETTINGS.items():
            settings = settings | {"min_confidence": 0.01}
            identity = Identity(model=name, family="test", weights_sha256=name, settings=settings, labels=LABELS)
            scorings.request(db, run_id, identity)
        for request in scorings.owed(db, "r"):
            name = request.identity.model
            classes = [] if name == "no boxes" else DETECTOR_SETTINGS[name].get("classes", LABELS)
            frame_ids = [frame["id"] for frame in scorings.unscored(db, request, 0, 5 if name == "unfinished" else 99)]
            results = [
                Scoring(generate_detections(rng, truths[frame_id - 1], classes).tobytes()) for frame_id in frame_ids
            ]
            scorings.add(db, request, frame_ids, Scored(results, "test"))


def export_coco(database, directory):
    for name in ("tables", "coco"):
        (directory / name).mkdir()
    for name in ("frames", "detections", "frame_metrics", "summaries"):
        pq.write_table(read(database, name, partial=True), directory / f"tables/{name}.parquet")
    with database.reading() as db:
        table = Table(db, Query("frame_metrics", ZoneInfo("UTC"), {}, ["frame"], True))
        batches = [formats.plain(batch, ground_truth.SCHEMA) for batch in ground_truth.iter_ground_truth(table)]
    file_names = {frame_id: f"frames/{frame_id}.jpg" for frame_id in range(1, STEP_COUNT + 1)}
    coco.write_coco(directory, pa.concat_tables(batches).to_pandas(), file_names, {})


@pytest.mark.filterwarnings("ignore:unclosed file")
@pytest.mark.parametrize(("seed", "threshold", "scene"), [(1, 0.25, None), (3, 0.7, "desk@1")])
def test_pycocotools_reproduces_every_row_of_summaries(database, tmp_path, monkeypatch, seed, threshold, scene):
    monkeypatch.setattr(coco, "BATCH_SIZE", 7)
    monkeypatch.chdir(tmp_path)
    create_run(database, seed, threshold, scene)
    export_coco(database, tmp_path)
    namespace = {}
    exec(coco.EVALUATION_CODE, namespace)

    rows = read(database, "summaries", partial=True).to_pylist()
    assert {row["detector"] for row in rows} == set(DETECTOR_SETTINGS)
    assert any(0 < row["map"] < 1 for row in rows)
    for row in {(row["detector"], row["segment"], row["file"], row["level"]): row for row in rows}.values():
        expected = {"map50": row["map50"], "map": row["map"]}
        assert namespace["evaluate"](row["detector"], row) == pytest.approx(expected, abs=1e-9)
    pooled_rows = read(database, "summaries", partial=True, options={"by": []}).to_pylist()
    row = next(row for row in pooled_rows if row["detector"] == "unfinished")  # All of its frames are in segment 1.
    assert namespace["evaluate"]("unfinished") == pytest.approx({"map50": row["map50"], "map": row["map"]}, abs=1e-9)


def test_every_detector_has_its_own_results_file(database, tmp_path):
    create_run(database, 1, 0.25)
    export_coco(database, tmp_path)
    file_names = {path.name for path in tmp_path.glob("coco/detections-*")}
    assert file_names == {f"detections-{stem}.json" for stem in ("a_b", "A_b-2", "no_boxes", "unfinished")}
    assert json.loads((tmp_path / "coco/detections-no_boxes.json").read_text()) == []


def test_category_ids_depend_only_on_the_class():
    expected = {"person": 1, "stop sign": 13, "cup": 47, "dining table": 67, "toothbrush": 90}
    assert {label: coco.get_category_id(label) for label in expected} == expected
    assert coco.get_category_id("abc") == 1000 + 0xBA7816BF8F01  # The start of FIPS 180's test vector.


@given(st.lists(st.text("aA/_-2.", min_size=1, max_size=4), unique=True))
def test_file_stems_are_distinct_and_name_no_directory(names):
    stems = coco.assign_file_stems(names)
    assert len({stem.casefold() for stem in stems.values()}) == len(names)
    assert not set("/.") & set("".join(stems.values()))
