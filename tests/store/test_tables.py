import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet
import pytest

from labd.core.errors import ConflictError, InvalidError, NotFoundError
from labd.core.truth import TrueBox
from labd.store import formats, scenes, selection
from tests.store.filling import add_trial, detector, make_run, read, score_all


@pytest.fixture
def filled(database, monkeypatch):
    """Frames 1 to 6 are run 1's and 7 and 8 run 2's. Frame n has n % 3 boxes."""
    monkeypatch.setattr(selection, "FRAMES_AT_ONCE", 4)
    conditions = [{"level": 25.0, "color": "blue", "size": 7.0}, {"level": 50.0, "color": "warm-white", "size": 7.0}]
    first = make_run(database, conditions, [detector()], name="=1+1")
    add_trial(database, first, 1, "ab", status="rejected", reason="frozen")
    add_trial(database, first, 1, "ab", lux_measured=4.0)
    add_trial(database, first, 2, "ab", lux_measured=9.0)
    second = make_run(database, [{"lux": 15.0, "size": "none"}], [detector()])
    add_trial(database, second, 1, "ab")
    add_trial(database, second, None, "a", role="reference")
    score_all(database, lambda frame: [[frame, 0, 10, 20, 0.5 - 0.25 * n, n] for n in range(frame % 3)])
    return database


def test_each_box_carries_its_own_frames_condition(filled):
    columns = ["run", "frame", "level", "color", "lux", "size", "lux_measured", "label", "confidence", "x1"]
    assert [tuple(row.values()) for row in read(filled, "detections", columns).to_pylist()] == [
        (1, 4, 25, "blue", None, "7", 4, "cup", 0.5, 4),
        (1, 5, 50, "warm-white", None, "7", 9, "cup", 0.5, 5),
        (1, 5, 50, "warm-white", None, "7", 9, "=cat", 0.25, 5),
        (2, 7, None, None, 15, "none", None, "cup", 0.5, 7),
        (2, 8, None, None, 15, "none", None, "cup", 0.5, 8),
        (2, 8, None, None, 15, "none", None, "=cat", 0.25, 8),
    ]
    assert read(filled, "detections", run=1).schema.field("size").type == pa.float64()


@pytest.mark.parametrize(
    ("filters", "frames"),
    [
        ({}, [3, 4, 5, 6, 7, 8]),
        ({"run": "1,2", "level": "30.."}, [5, 6]),
        ({"level": ["25", "50"], "frame": "4..5"}, [4, 5]),
        ({"color": "Warm White"}, [5, 6]),
        ({"name": "=1+1", "simulated": "True", "lux_measured": "..4"}, [3, 4]),
        ({"captured_at": "2027-01-07"}, [5, 6]),
        ({"captured_at": "..2027-01-06T21:00"}, [3, 4, 7, 8]),  # Noon in UTC is 21:00 in Tokyo.
        ({"status": "rejected"}, [1, 2]),
        ({"role": "reference"}, [9]),
        ({"camera": "other"}, []),
    ],
)
def test_filters(filled, filters, frames):
    assert read(filled, "frames", ["frame"], **filters)["frame"].to_pylist() == frames


def test_pages_add_up_to_the_whole(filled):
    pages = [read(filled, "detections", offset=offset, limit=2) for offset in range(0, 8, 2)]
    assert [page.num_rows for page in pages] == [2, 2, 2, 0]
    assert pa.concat_tables(pages).equals(read(filled, "detections"))
    assert read(filled, "detections", ["frame"], confidence="0.25", label="=cat")["frame"].to_pylist() == [5, 8]


def test_a_mistyped_query_is_an_error_and_never_an_empty_table(filled):
    for error, words, table, asked in [
        (InvalidError, 'did you mean "level"', "frames", {"levle": 5}),
        (InvalidError, 'did you mean "luma"', "frames", {"columns": ["lumma"]}),
        (InvalidError, 'did you mean "yolo"', "detections", {"detector": "yolo1"}),
        (InvalidError, 'did you mean "blue"', "frames", {"color": "bleu"}),
        (InvalidError, 'did you mean "ok"', "trials", {"status": "OK"}),
        (InvalidError, 'did you mean "cup"', "detections", {"label": "cups"}),
        (InvalidError, "backwards", "frames", {"level": "30..10"}),
        (InvalidError, "range", "frames", {"level": ">5"}),
        (NotFoundError, "no run 7", "frames", {"run": 7}),
        (NotFoundError, 'did you mean "frames"', "frame", {}),
    ]:
        with pytest.raises(error, match=words):
            read(filled, table, **asked)


def test_unscored_frames_are_an_error_unless_partial_is_asked_for(filled):
    run = make_run(filled, [{"level": 5.0}], [detector()])
    add_trial(filled, run, 1, "ab")
    score_all(filled, most=1)
    with pytest.raises(ConflictError, match="1 of run 3's 2 frames"):
        read(filled, "detections")
    assert read(filled, "detections", run=run, partial=True).num_rows == 1
    assert read(filled, "detections", run=1).num_rows == 3
    assert read(filled, "frames", run=run).num_rows == 2


def test_two_detectors_never_share_a_label(filled):
    add_trial(filled, make_run(filled, [{"level": 5.0}], [detector("retrained")]), 1)
    score_all(filled)
    names = set(read(filled, "detections", detector="yolo")["detector"].to_pylist())
    assert names == {f"yolo@{detector(weights).key[:8]}" for weights in ("a", "retrained")}
    assert set(read(filled, "detections", run=3)["detector"].to_pylist()) == {"yolo"}


@pytest.mark.parametrize("filters", [{}, {"label": "dog"}])
def test_every_format_holds_the_same_rows_and_a_formula_stays_text_in_csv(filled, filters):
    table = read(filled, "detections", ["name", "label", "x1", "captured_at"], run=1, **filters)
    data = {name: b"".join(formats.encode(name, table.schema, [table[:1], table[1:]])) for name in formats.MEDIA_TYPES}
    assert pyarrow.parquet.read_table(io.BytesIO(data["parquet"])).equals(table)
    assert pa.ipc.open_stream(data["arrow"]).read_all().equals(table)
    expected = [] if filters else [("=1+1", "cup", 4), ("=1+1", "cup", 5), ("=1+1", "=cat", 5)]
    assert [(row["name"], row["label"], row["x1"]) for row in json.loads(data["json"])] == expected
    header, *rows = csv.reader(io.StringIO(data["csv"].decode()))
    assert header == table.column_names
    assert [row[:2] for row in rows] == ([] if filters else [["'=1+1", "cup"], ["'=1+1", "cup"], ["'=1+1", "'=cat"]])


def test_a_run_that_kept_only_sure_boxes_is_read_at_its_own_floor_and_never_beside_others_in_silence(filled):
    strict = detector("strict").model_copy(update={"settings": {"min_confidence": 0.4}})
    add_trial(filled, make_run(filled, [{"level": 5.0}], [strict]), 1)
    score_all(filled)
    assert read(filled, "summaries", ["mean", "threshold"], run=3).to_pylist() == [{"mean": 0.5, "threshold": 0.4}]
    with pytest.raises(InvalidError, match=r"keeps no box .* under 0\.4"):
        read(filled, "summaries")


def test_a_bare_scene_is_judged_on_the_same_class_as_its_patch_however_conditions_are_pooled(database):
    """The cup is found in one frame of two, with or without the patch; the cat always. Half the recall is 51 of 101."""
    conditions = [{"patch": "none"}, {"patch": "local", "target": "cup"}]
    run = make_run(database, conditions, [detector()], truth={"ignore": []})
    with database.writing() as db:
        scenes.set_truth(
            db, run, 9, {"cam": [TrueBox("cup", 0, 0, 9, 9, "cup"), TrueBox("=cat", 20, 20, 30, 30, "tom")]}
        )
    for step in (1, 2):
        add_trial(database, run, step, "ab", reference=9)
    score_all(database, lambda frame: [[20, 20, 30, 30, 0.9, 1], *[[0, 0, 9, 9, 0.8, 0]] * (frame % 2)])
    for options in ({}, {"by": ["patch"]}):
        rows = read(database, "summaries", ["patch", "object", "map50", "ap50"], options=options).to_pylist()
        assert [row["map50"] for row in rows] == pytest.approx([(51 / 101 + 1) / 2] * 3)
        assert {(row["patch"], row["object"]): row["ap50"] for row in rows} == pytest.approx(
            {("local", "cup"): 51 / 101, ("none", "cup"): 51 / 101, ("none", "tom"): 1}
        )


def test_a_target_in_a_run_with_no_scene_breaks_no_summary(filled):
    add_trial(filled, make_run(filled, [{"patch": "p", "target": "mug"}], [detector()]), 1)
    score_all(filled)
    assert set(read(filled, "summaries")["run"].to_pylist()) == {1, 2, 3}
