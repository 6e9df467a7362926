"""The statistics, against values worked out by hand or by statsmodels. Every response here is scripted."""

import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.anova import AnovaRM

from labd.client.studies import analyze_files
from labd.core.errors import LabdError
from labd.observers.statistics import anova, spearman
from tests.conftest import ROOT

EXAMPLE = ROOT / "examples/observers/scripted.csv"
HEADER = "participant,stimulus,confidence,search_s,conspicuity_deg,error_px\n"


@pytest.fixture
def analyzed(tmp_path):
    def run(*contents, **options):
        files = [tmp_path / f"{number}.csv" for number in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            text = content.to_csv() if isinstance(content, pd.DataFrame) else content
            file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return analyze_files(*files, **options)

    return run


@pytest.fixture
def example():
    return pd.read_csv(EXAMPLE, comment="#")


def test_spearman_gives_the_papers_p_for_its_r():
    # Table 2 has r = -0.30 with p = 0.296 over 14 stimuli. These swaps make the sum of squared differences 318.
    ranks = np.array([11, 2, 10, 7, 6, 5, 4, 8, 9, 3, 1, 12, 13, 14])
    assert ((ranks - np.arange(1, 15)) ** 2).sum() == 318
    assert spearman(np.arange(14), -ranks) == pytest.approx((6 * 318 / (14 * 195) - 1, 0.296), abs=5e-4)


def test_spearman_shares_tied_ranks_is_exact_for_few_pairs_and_is_undefined_for_a_constant():
    # Ranks 1.5, 1.5, 3, 4 against 1, 2, 3, 4; four of the 24 orders are as extreme.
    assert spearman(np.array([0.1 + 0.2, 0.3, 1, 2]), np.arange(4)) == pytest.approx((4.5 / 22.5**0.5, 4 / 24))
    assert spearman(np.arange(3), np.arange(3)) == pytest.approx((1, 2 / 6))
    assert spearman(np.ones(9), np.arange(9)) == spearman(np.arange(2), np.arange(2)) == (None, None)


@pytest.mark.parametrize("levels", [(4,), (2, 2), (3, 2, 4)])
def test_the_anova_is_that_of_statsmodels(levels):
    means, names = np.random.default_rng(1).normal(5, 1, (7, *levels)), list("abc"[: len(levels)])
    long = pd.DataFrame(np.ndindex(means.shape), columns=["who", *names]).assign(y=means.ravel())
    expected = AnovaRM(long, "y", "who", names).fit().anova_table
    found = {":".join(names[each] for each in effect): test for effect, test in anova(means)}
    assert set(found) == set(expected.index)
    for name, test in found.items():
        assert [test.f, test.df, test.df_error, test.p] == pytest.approx(expected.loc[name].tolist())
        assert test.partial_eta_squared == pytest.approx(test.f * test.df / (test.f * test.df + test.df_error))


def test_the_corrected_p_uses_boxs_epsilon_and_identical_participants_give_no_f():
    means = np.random.default_rng(2).normal(0, [1, 1, 5], (9, 3))
    covariance = np.cov(means.T)
    centred = covariance - covariance.mean(0) - covariance.mean(1)[:, None] + covariance.mean()
    epsilon = np.trace(centred) ** 2 / (2 * (centred**2).sum())
    [(_, test)] = anova(means)
    assert epsilon < 0.8
    assert test.p_corrected == pytest.approx(stats.f.sf(test.f, 2 * epsilon, 16 * epsilon))
    assert next(anova(np.array([[0.1, 0.4], [1.1, 1.4], [7.1, 7.4]])))[1].f is None


def test_only_what_is_over_a_limit_is_excluded_once_and_each_participant_weighs_the_same(analyzed):
    rows = (
        "a,1,.5,10,4,150\na,1,.5,2,2,0\na,1,.5,10.01,9,0\na,1,.5,1,9,150.1\na,1,.5,11,9,151\na,1,.5,,,\nb,1,.5,1,7,3\n"
    )
    found = analyzed(HEADER + rows)
    assert (found.trials, found.unanswered, found.mislocated, found.slow, found.kept) == (7, 1, 2, 1, 3)
    assert (found.stimuli[0].search_s, found.stimuli[0].conspicuity_deg) == (3.5, 5)
    assert found.errors_px == {0: 3, 150: 3}
    assert analyzed(HEADER + rows, max_error_px=200, max_search_s=20).kept == 6


def test_a_click_on_the_target_is_kept_however_far_from_its_middle(analyzed):
    found = analyzed("on_target," + HEADER + "true,a,1,.5,1,4,180\nfalse,a,1,.5,9,4,180\n,a,1,.5,,,\n")
    assert (found.mislocated, found.unanswered, found.stimuli[0].search_s) == (1, 1, 1)


def test_the_example_matches_plain_loops_and_statsmodels(example):
    found = analyze_files(EXAMPLE)
    kept = [row for row in example.to_dict("records") if row["error_px"] <= 150 and row["search_s"] <= 10]
    assert (found.simulated, found.kept, found.mislocated, found.slow) == (True, len(kept), 2, 1)
    people, measures = sorted(set(example.participant)), ["confidence", "search_s", "conspicuity_deg"]
    means = {
        (who, name): [
            np.mean([row[name] for row in kept if (row["participant"], row["stimulus"]) == (who, stimulus)])
            for stimulus in range(1, 17)
        ]
        for who, name in itertools.product(people, measures)
    }
    means |= {(None, name): np.mean([means[who, name] for who in people], 0) for name in measures}
    assert len(found.correlations) == 21
    for each in found.correlations:
        x, y = (pd.Series(means[each.participant, name]).round(9).rank() for name in (each.x, each.y))
        r = np.corrcoef(x, y)[0, 1]
        assert (each.r, each.p) == pytest.approx((r, 2 * stats.t.sf(abs(r) * (14 / (1 - r**2)) ** 0.5, 14)))

    suit, conditions = ["colors_from", "pattern"], found.table("conditions")
    own = pd.DataFrame(kept).groupby(["background", "participant", "stimulus", *suit])[measures].mean()
    assert len(found.effects) == 12
    for each in found.effects:
        cells = own.loc[each.background].groupby(["participant", *suit]).mean().reset_index()
        expected = AnovaRM(cells, each.measure, "participant", suit).fit().anova_table
        assert [each.f, 1, 5, each.p] == pytest.approx(expected.loc[each.effect.replace(" × ", ":")].tolist())
        bars = conditions[(conditions.background == each.background) & (conditions.measure == each.measure)]
        assert bars["sem"].tolist() == pytest.approx(list(cells.groupby(suit)[each.measure].std() / 6**0.5))


def test_a_participant_with_an_empty_condition_is_left_out_of_that_anova_alone_and_named(analyzed, example):
    example.loc[(example.participant == "S1") & example.stimulus.isin([1, 5]), "error_px"] = 500
    found = analyzed(example)
    assert {(each.background, each.df_error) for each in found.effects} == {("bush", 4), ("urban", 5)}
    assert "bush: the ANOVA of search time leaves out S1, for an empty condition." in found.notes
    assert analyzed(example[example.participant == "S2"]).effects == []


def test_suits_that_are_not_crossed_are_one_factor(analyzed, example):
    found = analyzed(example[(example.pattern == "mean") | (example.colors_from == "bush")])
    assert {(each.effect, each.df) for each in found.effects} == {("condition", 2)}
    assert "not fully crossed" in found.notes[0]


def test_a_sheet_from_elsewhere_reads_like_a_clean_one(analyzed, example):
    clean = analyze_files(EXAMPLE)
    names = {"participant": "Subject", "colors_from": "ROI", "search_s": "RT (ms)", "conspicuity_deg": "Conspicuity px"}
    odd = example.assign(search_s=(example.search_s * 1000).round(), conspicuity_deg=example.conspicuity_deg * 16)
    odd.loc[5, "participant"], odd["confidence"] = "s1", [f"{100 * each:.0f} %" for each in odd.confidence]
    odd["stimulus"] = [f"{each}.0" if index % 2 else each for index, each in enumerate(odd.stimulus)]
    odd["error_px"] = [f"{each} px" for each in odd.error_px]
    parts = (own.rename(columns=names).to_csv(sep=";", decimal=",", index=False) for own in (odd[:70], odd[70:]))
    found = analyzed(*(f"Our study\r\n\r\n{part}".encode("utf-16") for part in parts), px_per_deg=16)
    for name in ("stimuli", "correlations", "effects"):
        pd.testing.assert_frame_equal(found.table(name), clean.table(name))


def test_search_times_alone_can_be_analysed_and_drawn(analyzed, example):
    found = analyzed(example.drop(columns=["conspicuity_deg", "error_px", "background", "pattern", "colors_from"]))
    assert ({(each.x, each.y) for each in found.correlations}, found.figures) == (
        {("confidence", "search_s")},
        ["agreement"],
    )
    assert "no column error_px" in found.report()
    assert found.figure("agreement")._repr_png_().startswith(b"\x89PNG")  # As a notebook asks for it.


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        (HEADER, "no row follows"),
        ("participant,stimulus,confidence,rt\na,1,.5,700", '"rt" has no unit'),
        ("participant,stimulus,search_s\na,1,1", "no column confidence"),
        ("participant,stimulus,confidence,conspicuity_px\na,1,.5,70", "px_per_deg"),
        (HEADER + "a,1,.5,700,4,3", "median search would be 700 s"),
        (HEADER + "a,1,85,1,4,3", 'line 2, column "confidence": 85 is outside'),
        (HEADER + "a,1,.5,-1,4,3", "cannot have been measured"),
        (HEADER + "a,1,.5,0,7,4,3", "column with no name"),
        (HEADER + "a,1,.5,1,4,3\n,2,.5,1,4,3", "line 3 has no participant"),
        (HEADER + "a,1,.5,1,4,3\nb,1,.6,1,4,3", "line 3: stimulus .1. has the confidence 0.6"),
        ("trial," + HEADER + "1,a,1,.5,1,4,3\n" * 2, "line 3: this trial is there already"),
        (HEADER + "a,1,.5,1,4,300", "no trial to analyse"),
    ],
)
def test_a_sheet_that_would_mislead_is_refused_with_its_cause(analyzed, text, cause):
    with pytest.raises(LabdError, match=cause):
        analyzed(text)


def test_the_command_needs_no_daemon_and_users_text_stays_text(tmp_path, example):
    hostile = "<script> $\\frac$ [/b]"
    example.replace({"bush": hostile}).to_csv(tmp_path / "mine.csv")
    command = [sys.executable, "-m", "labd", "study", "report", "mine.csv", "--figures", "out", "--format", "svg"]
    done = subprocess.run(command, cwd=tmp_path, env={"LABD_URL": "127.0.0.1:1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "mine.html").read_text()
    assert ("<script>" in page, "&lt;script&gt;" in page, "Simulated." in page) == (False, True, True)
    assert all("SIMULATED" in (tmp_path / f"out/{name}.svg").read_text() for name in ("agreement", "conditions"))


def test_a_row_of_units_applies_to_confidence_and_must_agree_with_the_header(analyzed, example):
    columns = ["participant", "stimulus", "confidence", "search_s"]
    rows = example.assign(confidence=(100 * example.confidence).round())[columns].to_csv(index=False, header=False)
    found = analyzed(f"{','.join(columns)}\n,,%,s\n{rows}")
    pd.testing.assert_frame_equal(found.table("stimuli"), analyzed(example[columns]).table("stimuli"))
    with pytest.raises(LabdError, match='"search_s" is in s, but the row of units says "ms"'):
        analyzed(f"{','.join(columns)}\n,,%,ms\n{rows}")
