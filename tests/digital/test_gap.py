import numpy as np
import pandas as pd
import pytest
from scipy import stats

from labd.analysis.gap import KEYS, gap
from labd.figures.comparison_summary import tabulate_errors


def frames(values):
    """From {(placement, repeat): the frames' values}."""
    rows = [(placement, repeat, value) for (placement, repeat), own in values.items() for value in own]
    return pd.DataFrame(rows, columns=["placement", "repeat", "value"]).assign(**dict.fromkeys(KEYS, "a"))


def test_the_papers_figure_one_is_a_discrepancy_of_65_percent_and_one_repeat_has_no_interval():
    [row] = gap(frames({(1, 1): [0.3, 0.5]}), frames({(1, 1): [0.14]})).to_dict("records")
    assert (row["difference"], row["discrepancy"]) == pytest.approx((0.26, 0.65))
    assert np.isnan(row["ci_low"])


def test_the_discrepancy_is_undefined_at_zero():
    assert gap(frames({(1, 1): [0.0]}), frames({(1, 1): [0.2]})).discrepancy.isna().all()


def test_repeats_give_a_one_sample_interval_however_many_frames_each_has():
    physical = frames({(1, 1): [0.5] * 30, (1, 2): [0.6, 0.8], (1, 3): [0.65]})
    [row] = gap(physical, frames({(1, 1): [0.4]})).to_dict("records")
    expected = stats.ttest_1samp([0.1, 0.3, 0.25], 0).confidence_interval()
    assert (row["ci_low"], row["ci_high"], row["units"]) == pytest.approx((*expected, 3))


def test_placements_are_paired():
    physical = frames({(1, 1): [0.2], (1, 2): [0.4], (2, 1): [0.9], (3, 1): [0.5]})
    [row] = gap(physical, frames({(1, 1): [0.25], (2, 1): [0.8, 0.86], (3, 1): [0.48]})).to_dict("records")
    expected = stats.ttest_rel([0.3, 0.9, 0.5], [0.25, 0.83, 0.48]).confidence_interval()
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(tuple(expected))
    assert row["unit"] == "placement"


def test_equal_repeats_give_no_interval():
    [row] = gap(frames({(1, 1): [0.0], (1, 2): [0.0]}), frames({(1, 1): [0.4]})).to_dict("records")
    assert row["units"] == 2
    assert np.isnan([row["ci_low"], row["ci_high"]]).all()


def test_only_the_imitated_segment_is_compared():
    physical = pd.concat([frames({(1, 1): [0.8]}), frames({(1, 2): [0.2]}).assign(segment="b")])
    assert gap(physical, frames({(1, 1): [0.7]})).physical.tolist() == [0.8]


def test_the_headline_keeps_held_out_rows_apart_and_leaves_out_rows_that_both_sides_miss():
    rows = [(1, "no", 0.8, 0.6), (1, "no", 0, 0), (1, "yes", 0.5, 0.49), (2, "yes", 0.5, 0.4), (2, "no", 0, 0)]
    table = pd.DataFrame(rows, columns=["digital_run", "fitted", "physical", "digital"])
    table = table.assign(**dict.fromkeys(KEYS, "a"), method="twin", difference=table.physical - table.digital)
    errors = tabulate_errors(table.assign(discrepancy=np.nan))
    assert errors.header[5:8] == ["held out", "fitted", "both miss"]
    assert [row[5:8] for row in errors.rows] == [["0.200 (1)", "0.010 (1)", "1"], ["none", "0.100 (1)", "1"]]
    [warning] = errors.warnings
    assert warning.startswith("Run 2 (twin) has no held-out row")
