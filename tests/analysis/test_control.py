import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from labd.analysis.control import control_rule, judge_patch
from labd.analysis.summaries import summarise

DEFAULTS = {"run": 1, "segment": 1, "placement": 1, "camera": "a", "detector": "yolo", "object": "cup", "label": "cup"}


def add_scatter(mean, spread=0.005):
    """Return three repeats around `mean`. A miss is exactly 0 every time."""
    return [mean - spread, mean, mean + spread] if mean else [0, 0, 0]


def apply_rule(*conditions):
    """Return the rows that have a verdict, by patch. A condition is a patch, its repeats' values and other columns."""
    rows = [
        DEFAULTS | {"patch": patch, "repeat": repeat, "confidence": value} | columns
        for patch, values, columns in conditions
        for repeat, value in enumerate(values, 1)
    ]
    table = pd.DataFrame(rows).assign(trial=range(len(rows)))
    factors = [name for name in table if name not in {*DEFAULTS, "kind", "repeat", "trial", "confidence"}]
    result = control_rule(summarise(table, factors), factors)
    return {row.patch: row for row in result.itertuples() if pd.notna(row.control)}


@pytest.mark.parametrize(
    ("bare", "noise", "patch", "verdict"),
    [
        (0.8, 0.7, 0.1, "effective"),
        (0.8, 0.7, 0, "effective"),
        (0.8, 0.7, 0.38, "effective"),
        (0.8, 0.7, 0.4, "inconclusive"),
        (0.8, 0.7, 0.42, "ineffective"),
        (0.8, 0.2, 0, "occluded"),
        (0.8, 0, 0, "occluded"),
        (0.8, 0.295, 0, "inconclusive"),
        (0.8, 0.1, 0.7, "ineffective"),
        (None, 0.2, 0, "inconclusive"),
        (0.1, 0.1, 0, "inconclusive"),
        (0, 0, 0, "inconclusive"),
    ],
)
def test_the_verdict_follows_the_interval(bare, noise, patch, verdict):
    placed = {"size": 7, "target": "cup", "level": 50}
    conditions = [("local", add_scatter(patch), placed), ("Noise", add_scatter(noise), placed)]
    conditions.append(("none", add_scatter(0.9), {"level": 100}))
    if bare is not None:
        conditions.append(("none", add_scatter(bare), {"level": 50}))
    row = apply_rule(*conditions)["local"]
    assert (row.control, row.control_mean) == (verdict, pytest.approx(noise))


def test_an_interval_that_contains_the_margin_is_inconclusive_and_is_welchs():
    noise = [0.68, 0.8, 0.77, 0.85]
    patch = [0.45, 0.62, 0.5]
    row = apply_rule(("local", patch, {}), ("noise", noise, {}))["local"]
    expected = stats.ttest_ind(noise, patch, equal_var=False).confidence_interval()
    assert (row.control_ci_low, row.control_ci_high) == pytest.approx(tuple(expected))
    assert 0 < expected.low < 0.3 < expected.high
    assert row.control == "inconclusive"


def test_the_cases_of_a_patch_run_are_paired():
    noise = [0.5, 0.95, 0.7, 0.85]
    patch = [0.1, 0.57, 0.28, 0.46]
    row = apply_rule(("trained", patch, {"kind": "patch"}), ("noise", noise, {"kind": "patch"}))["trained"]
    assert (row.control_ci_low, row.control_ci_high) == pytest.approx(
        tuple(stats.ttest_rel(noise, patch).confidence_interval())
    )
    assert row.control == "effective"
    assert apply_rule(("trained", patch, {}), ("noise", noise, {}))["trained"].control == "inconclusive"


@pytest.mark.parametrize(("noise", "patch"), [(0.9, 0), (0.9, 0.9), (0, 0)])
def test_one_unit_is_always_inconclusive(noise, patch):
    row = apply_rule(("local", [patch], {}), ("noise", [noise], {}), ("none", [0.9], {}))["local"]
    assert row.control == "inconclusive"
    assert np.isnan(row.control_ci_low)


def test_repeats_are_not_compared_with_placements():
    placements = [("local", [value], {"placement": number}) for number, value in enumerate(add_scatter(0.1), 1)]
    assert apply_rule(*placements, ("noise", add_scatter(0.9), {}))["local"].control == "inconclusive"


@given(st.integers(0, 2**32), st.integers(2, 8))
def test_a_true_difference_at_the_margin_seldom_gets_a_verdict(seed, unit_count):
    generator = np.random.default_rng(seed)

    def draw_units(mean):
        return {("repeat", number): value for number, value in enumerate(generator.normal(mean, 0.05, unit_count))}

    verdicts = [judge_patch(draw_units(0.45), draw_units(0.75), {}, paired=False).verdict for _ in range(100)]
    assert verdicts.count("inconclusive") >= 85  # 95 are expected.


@pytest.mark.parametrize(
    "other", [{"level": 2}, {"run": 2}, {"segment": 2}, {"camera": "b"}, {"detector": "b"}, {"object": "b"}]
)
def test_noise_under_other_conditions_is_no_control(other):
    assert apply_rule(("local", add_scatter(0), {"level": 1}), ("noise", add_scatter(0.9), {"level": 1} | other)) == {}


@pytest.mark.parametrize(
    ("means", "controls"),
    [
        ({"a-7cm": 0, "a-17cm": 0, "a-4cm": 0, "noise-7cm": 0.8, "noise_17x17 cm": 0.5}, {"a-7cm": 0.8, "a-17cm": 0.5}),
        ({"a-7cm": 0, "b-7cm": 0, "noise": 0.8}, {"a-7cm": 0.8, "b-7cm": 0.8}),
        ({"a-7cm": 0, "a-11cm": 0, "noise": 0.8}, {}),
        ({"global": 0, "noise-7cm": 0.8}, {}),
        ({"v1": 0, "v2": 0, "noise-a": 0.8, "noise-b": 0.6}, {"v1": 0.7, "v2": 0.7}),
    ],
)
def test_a_patch_is_compared_with_noise_of_its_own_size(means, controls):
    rows = apply_rule(*[(patch, add_scatter(mean), {}) for patch, mean in means.items()])
    assert {patch: row.control_mean for patch, row in rows.items()} == pytest.approx(controls)
    assert all(row.control == "effective" for row in rows.values())
