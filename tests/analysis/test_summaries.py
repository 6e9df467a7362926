import statistics

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from labd.analysis.control import control_rule
from labd.analysis.summaries import per_trial, summarise
from labd.core.errors import InvalidError

USUAL = {
    "run": 1,
    "segment": 1,
    "repeat": 1,
    "placement": 1,
    "camera": "a",
    "detector": "yolo",
    "object": "cup",
    "label": "cup",
}


def objects(*trials):
    rows = [
        USUAL | {"trial": number, **columns, "confidence": confidence}
        for number, (confidences, columns) in enumerate(trials)
        for confidence in confidences
    ]
    return pd.DataFrame(rows).astype({"confidence": "float32"})


def test_one_repeat_gives_the_frames_spread_and_no_interval():
    [row] = summarise(objects(([0.5, 0.75, 0, 0.75], {"simulated": True})), []).to_dict("records")
    assert (row["frames"], row["mean"], row["detection_rate"], row["units"]) == (4, 0.5, 0.75, 1)
    assert row["std"] == pytest.approx(0.125**0.5)
    assert np.isnan([row["ci_low"], row["ci_high"]]).all()
    assert row["simulated"]


def test_placements_are_the_units_where_a_condition_has_several():
    table = objects(
        *[([mean] * 50, {"level": 1, "placement": place, "repeat": repeat})
          for place, repeat, mean in [(1, 1, 0.3), (1, 2, 0.5), (2, 1, 0.5), (2, 2, 0.5), (3, 1, 0.6), (3, 2, 0.6)]],
        ([0.5] * 50, {"level": 2, "repeat": 1}),
        ([0.7] * 50, {"level": 2, "repeat": 2}),
    )  # fmt: skip
    summary = summarise(table, ["level"])
    assert list(zip(summary.unit, summary.units, strict=True)) == [("placement", 3), ("repeat", 2)]
    # From a table of Student's t: 4.303 for two degrees of freedom, and 12.706 for one.
    assert list(summary.ci_high) == pytest.approx([0.5 + 4.303 * 0.1 / 3**0.5, 0.6 + 12.706 * 0.1], abs=1e-4)


@given(st.integers(0, 2**32), st.integers(0, 40))
def test_chunks_that_split_a_trial_give_the_statistics_of_the_whole(seed, cut):
    rng = np.random.default_rng(seed)
    table = objects(
        *[(rng.random(rng.integers(1, 9)), {"size": size, "repeat": n}) for size in (7.0, None) for n in (1, 2, 3)]
    )
    parts = pd.concat([per_trial(part, ["size"]) for part in (table[:cut], table[cut:])])
    summary = summarise(parts, ["size"], level=0.9).to_dict("records")
    for row, own in zip(summary, [table[table["size"] == 7], table[table["size"].isna()]], strict=True):
        values = own.confidence.tolist()
        means = [statistics.mean(own.confidence[own["repeat"] == repeat].tolist()) for repeat in (1, 2, 3)]
        expected = [statistics.mean(values), statistics.stdev(values)]
        expected += stats.ttest_1samp(means, 0).confidence_interval(0.9)
        assert [row["mean"], row["std"], row["ci_low"], row["ci_high"]] == pytest.approx(expected)


def scene_with(target):
    names = [("cup-1", "cup"), ("cup-2", "cup"), ("fern", "potted plant")]
    return [([0.5], {"target": target, "object": name, "label": label}) for name, label in names]


@pytest.mark.parametrize("kind", ["str", "category", "string[pyarrow]"])
@pytest.mark.parametrize(
    ("target", "kept"),
    [
        ("Cup-2", ["cup-2"]),
        ("cup", ["cup-1", "cup-2"]),
        ("pottedplant", ["fern"]),
        ("none", ["cup-1", "cup-2", "fern"]),
    ],
)
def test_a_target_is_an_objects_name_or_else_a_class(target, kept, kind):
    table = objects(*scene_with(target), *scene_with(None)).astype(dict.fromkeys(["target", "object", "label"], kind))
    summary = summarise(table, ["target"])
    assert list(summary["object"][summary.target.notna()]) == kept
    assert summary.target.isna().sum() == 3


def test_a_name_wins_over_a_class():
    table = objects(*scene_with("cup"), ([0.5], {"target": "cup"}))
    assert list(summarise(table, ["target"])["object"]) == ["cup"]


def test_a_target_that_names_nothing_leaves_every_object():
    summary = summarise(objects(*scene_with("fern"), *scene_with("ferm")), ["target"])
    assert summary.target.value_counts().to_dict() == {"ferm": 3, "fern": 1}


def test_no_rows_give_an_empty_summary():
    empty = objects(([0.5], {"patch": "a", "target": "cup"}))[:0]
    summary = control_rule(summarise(empty, ["patch", "target"]), ["patch", "target"])
    assert summary.empty
    assert {"mean", "ci_low", "control"} <= set(summary)


def test_a_factor_is_never_overwritten_by_a_column_of_the_summary():
    with pytest.raises(InvalidError, match='factor "unit"'):
        summarise(objects(([0.5], {"unit": "b"})), ["unit"])


@pytest.mark.parametrize("confidence", [0, 0.8])
def test_equal_units_give_no_interval(confidence):
    table = objects(([confidence] * 3, {"repeat": 1}), ([confidence] * 7, {"repeat": 2}))
    [row] = summarise(table, []).to_dict("records")
    assert row["units"] == 2
    assert np.isnan([row["ci_low"], row["ci_high"]]).all()


def test_segments_are_never_pooled():
    summary = summarise(objects(([0.75], {"repeat": 1}), ([0.25], {"repeat": 2, "segment": 2})), [])
    assert list(zip(summary.segment, summary["mean"], strict=True)) == [(1, 0.75), (2, 0.25)]
