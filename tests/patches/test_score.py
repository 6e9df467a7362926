"""A patch's score and its headline."""

import pandas as pd
import pytest

from labd.analysis.patch_score import compute_patch_score, format_headline

PATCHES = ("none", "noise", "trained")
TARGET = {"label": "person", "x1": 0, "y1": 0, "x2": 100, "y2": 100}


def compute_score(cases, trained_boxes=()):
    """Each case has the confidence under each patch. Box `i` of `trained_boxes` is in case `i`'s trained frame."""
    confidences = [confidence for case in cases for confidence in case]
    objects = [
        TARGET | {"step": index + 1, "frame": index, "patch": PATCHES[index % 3], "confidence": confidence}
        for index, confidence in enumerate(confidences)
    ]
    decoys = [TARGET | {"frame": 3 * index + 2, "confidence": 0.9} | box for index, box in enumerate(trained_boxes)]
    summaries = pd.DataFrame({"patch": PATCHES, "camera": None, "map50": 0.5, "threshold": 0.25, "iou_threshold": 0.5})
    return compute_patch_score(pd.DataFrame(objects), pd.DataFrame(objects + decoys), summaries, 3) | {
        "unseen": "images"
    }


def test_a_decoy_on_the_target_is_not_hiding():
    boxes = [{"x2": 10, "y2": 10}, {"label": "cup"}, {"x1": 100, "x2": 200}, {"confidence": 0.2}]
    score = compute_score([(0.9, 0.8, 0)] * 3 + [(0.9, 0, 0)], boxes)
    assert score["confidence"]["trained"] == 0
    assert score["untouched"] == {"none": 0, "noise": 0.25, "trained": 0.75}
    assert "touches is 75% with the patch, 25% with noise and 0% with neither" in format_headline("local", score)


@pytest.mark.parametrize("case", [(0, 0, 0), (0.9, 0.9, 0), (0.9, 0.9, 0.9)])
def test_one_test_case_is_inconclusive(case):
    assert format_headline("local", compute_score([case])).endswith("it is inconclusive (no interval from 1 test case)")


@pytest.mark.parametrize(("difference", "expected"), [(0.5, "effective"), (0.31, "inconclusive"), (0.1, "ineffective")])
def test_the_verdict_comes_from_the_paired_interval(difference, expected):
    noises = {0.99: -0.02, 0.8: 0, 0.77: 0.02}
    score = compute_score([(0.9, noise, noise - difference + error) for noise, error in noises.items()])
    half_width = 4.303 * 0.02 / 3**0.5  # Student's t for 2 degrees of freedom.
    expected_interval = [difference - half_width, difference + half_width]
    assert [score["control_ci_low"], score["control_ci_high"]] == pytest.approx(expected_interval, abs=1e-4)
    assert score["control"] == expected
