"""What a run keeps when it is cancelled, rescored or split into segments."""

from zoneinfo import ZoneInfo

import pytest

from labd.analysis.tables import whole
from labd.core.conditions import Step
from labd.core.errors import ConflictError
from labd.core.plans.common import Detecting
from labd.core.plans.rescore import resolve_rescore
from labd.core.truth import TrueBox
from labd.daemon import control
from labd.daemon.completion import end_run_early, finish_run
from labd.figures.charts import drawing, usual_charts
from labd.store import runs, scenes, scorings, segments
from labd.store.query import Query
from tests.store.filling import add_trial, detector, make_run, read, score_all

FIRST = detector("first", "first.pt")
SECOND = detector("second", "second.pt")


def get_run(database, run_id):
    with database.reading() as db:
        return runs.get(db, run_id)


@pytest.fixture
def rescoring_run(database):
    """A completed run of two frames, of which a rescore with `SECOND` has scored one."""
    run_id = make_run(database, [{"level": 5.0}], [FIRST], state="scoring")
    add_trial(database, run_id, 1, "ab")
    score_all(database)
    with database.writing() as db:
        finish_run(db, run_id)
        control.rescore(db, run_id, "t", [(SECOND, None)], "r")
    score_all(database, most=1)
    return run_id


@pytest.mark.parametrize("paused", [False, True])
def test_cancelling_a_rescore_leaves_the_run_completed_and_asking_again_resumes(database, rescoring_run, paused):
    with database.writing() as db:
        if paused:
            control.pause(db, rescoring_run, "t")
        control.cancel(db, rescoring_run, "t")
    run = get_run(database, rescoring_run)
    assert (run.state, run.progress.scorings, run.progress.scorings_done) == ("completed", 2, 2)
    assert read(database, "summaries")["detector"].to_pylist() == ["first"]
    with pytest.raises(ConflictError, match="the rescore was cancelled"):
        read(database, "detections", detector="second")
    assert read(database, "detections", detector="second", partial=True).num_rows == 1

    with database.writing() as db:
        control.rescore(db, rescoring_run, "t", [(SECOND, None)], "r")
    score_all(database, most=1)
    assert read(database, "summaries", ["detector", "frames"]).to_pylist() == [
        {"detector": name, "frames": 2} for name in ("first", "second")
    ]


def test_detectors_keep_their_names_whatever_order_earlier_runs_gave_them(database):
    make_run(database, [{"level": 5.0}], [SECOND])
    run_id = make_run(database, [{"level": 5.0}], [FIRST, SECOND])
    with database.reading() as db:
        pairs = [(entry.label, entry.identity.model) for entry in scorings.list_run_detectors(db, run_id)]
    assert pairs == [("first", "first.pt"), ("second", "second.pt")]


def resolve(body, plan, **run_detectors):
    selection = resolve_rescore(Detecting(**body), plan, run_detectors)
    [choice] = selection.detectors
    request = choice.request(selection)
    return choice.name, request.model, request.min_confidence, request.size, request.classes, request.nms_iou


def test_a_rescore_takes_the_options_of_the_detector_of_that_name_or_else_the_plans():
    plan = {"min_confidence": 0.1, "input_size": 416, "classes": ["cup"], "nms_iou": 0.03}
    settings = {"min_confidence": 0.2, "input_size": [320, 320], "classes": None, "iou": 0.6}
    small = FIRST.model_copy(update={"settings": settings})
    assert resolve({"detectors": "small"}, plan, small=small) == ("small", "first.pt", 0.2, 320, None, 0.6)
    assert resolve({"detectors": "first.pt"}, plan, first=small) == ("first", "first.pt", 0.2, 320, None, 0.6)
    assert resolve({"detectors": "first", "input_size": 640}, plan, first=small)[3] == 640
    assert resolve({"detectors": "other"}, plan, small=small) == (None, "other", 0.1, 416, ("cup",), 0.03)


@pytest.mark.parametrize("transition", ["cancel", "fail"])
def test_a_run_that_ends_early_keeps_only_checked_trials_and_no_summary_has_the_others(database, transition):
    steps = [Step(number, 0, repeat=number) for number in (1, 2, 3)]
    run_id = make_run(database, [{"level": 5.0}], [FIRST], steps=steps, state="running", captured=False)
    add_trial(database, run_id, 1)
    add_trial(database, run_id, None, (), role="check")
    add_trial(database, run_id, 2)
    score_all(database)
    assert read(database, "summaries")["frames"].to_pylist() == [1]
    assert read(database, "summaries", partial=True)["frames"].to_pylist() == [2]
    with database.writing() as db:
        end_run_early(db, run_id, transition, "ended")
    assert read(database, "trials")["status"].to_pylist() == ["ok", "superseded"]
    assert "the 1 trials after the last reference check" in get_run(database, run_id).message


@pytest.fixture
def split_run(database):
    """Two levels, each with a confidence of 0.75 in segment 1 and of 0.25 in segment 2."""
    steps = [Step(number + 1, number % 2, repeat=number // 2 + 1) for number in range(4)]
    run_id = make_run(database, [{"level": 5.0}, {"level": 9.0}], [FIRST], steps=steps, state="scoring")
    for step in steps:
        add_trial(database, run_id, step.number, segment=step.repeat, lux_uncorrected=step.number == 2)
    score_all(database, lambda frame: [[1, 2, 3, 4, 0.75 if frame <= 2 else 0.25, 0]])
    with database.writing() as db:
        segments.start_segment(db, run_id, 1, "camera moved: by 1 %", 0)
        finish_run(db, run_id)
    return run_id


def test_no_grouping_pools_segments_and_a_pool_with_one_uncorrected_trial_is_uncorrected(database, split_run):
    rows = read(database, "summaries", ["segment", "mean", "lux_uncorrected"], options={"by": []}).to_pylist()
    assert [tuple(row.values()) for row in rows] == [(1, 0.75, True), (2, 0.25, False)]
    assert read(database, "summaries", segment=2)["mean"].to_pylist() == [0.25, 0.25]
    message = get_run(database, split_run).message
    assert "camera moved: by 1 %" in message
    assert f"labd redo {split_run} --setup 1" in message


def test_a_figure_has_a_line_for_each_segment(database, split_run):
    def read_table(table, columns=None, by=None, partial=False, **filters):
        filters = {name: [str(value)] for name, value in filters.items()}
        with database.reading() as db:
            return whole(db, Query(table, ZoneInfo("UTC"), filters, columns, partial, by=by and list(by)))

    run = get_run(database, split_run)
    [chart] = usual_charts(read_table, run)
    assert (chart.factor, chart.series, chart.pooled) == ("level", ("segment",), ())
    assert drawing(read_table, None, run, chart).rows["mean"].tolist() == [0.75, 0.75, 0.25, 0.25]


def test_labelled_files_are_one_data_set_and_a_class_that_a_rescore_does_not_know_is_named(database):
    """b.jpg has no cup, and a false one that outranks the true one of a.jpg, so precision is 1 of 2 at full recall."""
    run_id = make_run(
        database, [{"file": "a.jpg"}, {"file": "b.jpg"}], [FIRST], kind="media", state="scoring", truth={"ignore": []}
    )
    with database.writing() as db:
        scenes.set_truth(db, run_id, 1, {"cam": [TrueBox("cup", 1, 2, 3, 4, "cup")]})
        scenes.set_truth(db, run_id, 2, {"cam": [TrueBox("mug", 5, 5, 9, 9, "mug")]})
    for step in (1, 2):
        add_trial(database, run_id, step)
    score_all(database, lambda frame: [[1, 2, 3, 4, 0.4 * frame, 0]])
    with database.writing() as db:
        finish_run(db, run_id)
    assert read(database, "summaries")["map50"].to_pylist() == pytest.approx([0.5])
    assert read(database, "summaries", options={"by": ["file"]})["map50"].to_pylist() == pytest.approx([1])
    assert "no detector knows the classes mug" in get_run(database, run_id).message
