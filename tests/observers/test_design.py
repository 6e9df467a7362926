"""Angles, the draw of stimuli and the order of trials."""

import itertools
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.core.errors import LabdError
from labd.core.studies import Screen, StudyPlan
from labd.observers import geometry, selection
from labd.observers.order import trials_of

PAPERS = Screen(width_cm=140, height_cm=80, distance_cm=100)


def plan(**fields):
    return StudyPlan(**{"run": 1, "screen": PAPERS, "seed": 1, **fields})


def test_angles_are_those_of_a_flat_screen():
    assert geometry.angle_deg((0, 0), (100, 0), 100) == pytest.approx(45)
    assert geometry.angle_deg((100, 0), (100 * math.sqrt(3), 0), 100) == pytest.approx(15)
    assert geometry.angle_deg((100, 0), (0, -100), 100) == pytest.approx(60)  # Two diagonals of a cube's faces.


def test_pictures_are_as_large_as_the_papers_unless_they_would_not_fit():
    assert geometry.pixel_size_cm(PAPERS, None, 1000, 562) == pytest.approx(140 / 1280)
    assert geometry.pixel_size_cm(PAPERS, None, 1000, 1500) * 1500 < 80
    assert geometry.pixel_size_cm(PAPERS, 53.130102, 1000, 562) == pytest.approx(0.1)  # 2 atan(1 / 2)
    with pytest.raises(LabdError, match=r"at most 69\.9,"):
        geometry.pixel_size_cm(PAPERS, 75, 1000, 562)


@given(st.integers(2, 9), st.integers(1, 6), st.integers(1, 2), st.text())
def test_each_stimulus_comes_once_a_pass_is_mirrored_half_the_time_and_never_follows_itself(
    count, repeats, blocks, seed
):
    stimuli = list(range(count))
    every = trials_of(stimuli, [100, 101], repeats, blocks, seed)
    assert every == trials_of(stimuli, [100, 101], repeats, blocks, seed)
    assert [each["trial"] for each in every] == list(range(1, 3 + count * repeats))
    assert {(each["block"], each["stimulus"]) for each in every[:2]} == {(0, 100), (0, 101)}
    shown = [each["stimulus"] for each in every[2:]]
    assert all(sorted(shown[start : start + count]) == stimuli for start in range(0, len(shown), count))
    assert all(one != other for one, other in itertools.pairwise(shown))
    mirrored = Counter(each["stimulus"] for each in every[2:] if each["mirrored"])
    assert all(abs(mirrored[each] - repeats / 2) <= 0.5 for each in stimuli)
    sizes = Counter(each["block"] for each in every[2:])
    assert list(sizes) == list(range(1, blocks + 1))
    assert max(sizes.values()) - min(sizes.values()) <= 1


def photosim():
    levels = {"background": "ab", "x": range(30), "colors_from": "ab", "pattern": ["mean", "1/f"]}
    levels["shading"] = ["no", "yes"]
    rows = pd.DataFrame(itertools.product(*levels.values()), columns=list(levels)).assign(y=5, height=40)
    return rows.assign(frame=rows.index)


def test_the_papers_draw_has_64_stimuli_with_every_suit_in_every_place_and_practice_elsewhere():
    targets = selection.shaded(photosim())
    targets = targets[(targets.x >= 20) | (targets.pattern == "mean")]  # These places lack two suits.
    stimuli, practice = selection.by_location(targets, plan())
    assert (len(stimuli), len(practice), set(stimuli.shading)) == (64, 6, {"yes"})
    assert stimuli.groupby(["background", "x"]).size().tolist() == [4] * 16
    assert practice.merge(stimuli, on=["background", "x"]).empty
    assert stimuli.equals(selection.by_location(targets, plan())[0])
    assert not stimuli.equals(selection.by_location(targets, plan(seed=2))[0])
    with pytest.raises(LabdError, match='"a" has only 10 places'):
        selection.by_location(targets, plan(locations=11))


@pytest.mark.parametrize("seed", range(5))
def test_places_and_practice_span_the_heights_though_most_of_a_grid_is_far(seed):
    places = [(x, height) for height in range(20, 181, 5) for x in range(200_000 // height**2)]
    targets = pd.DataFrame(places, columns=["x", "height"]).assign(background="a", y=lambda own: own.height)
    assert targets.height.median() < 40
    stimuli, practice = selection.by_location(targets, plan(seed=seed, practice=4))
    assert sorted(stimuli.height) == pytest.approx(range(30, 180, 20), abs=10)
    assert sorted(practice.height) == pytest.approx(range(40, 180, 40), abs=20)


def test_frames_of_a_video_span_its_confidences_though_most_are_high_and_are_never_neighbours():
    chance = np.random.default_rng(0)
    confidence = np.where(chance.random(3000) < 0.9, 0.97, chance.uniform(0.27, 0.97, 3000))
    targets = pd.DataFrame(
        {"frame": range(3000), "file": "a", "time_s": np.arange(3000) / 10, "confidence": confidence}
    )
    stimuli, practice = selection.by_confidence(targets, plan())
    assert sorted(stimuli.confidence) == pytest.approx(np.arange(14) * 0.05 + 0.295, abs=0.04)
    assert stimuli.time_s.diff().min() >= 1
    assert abs(practice.time_s.to_numpy()[:, None] - stimuli.time_s.to_numpy()).min() >= 1
    with pytest.raises(LabdError, match="1 s apart"):
        selection.by_confidence(targets.head(50), plan())


def test_a_frame_with_a_second_person_is_no_stimulus_but_a_second_box_on_one_person_is_harmless():
    boxes = [[1, 0.9, 0, 0, 10, 30], [2, 0.4, 50, 0, 60, 30], [2, 0.9, 0, 0, 10, 30]]
    boxes += [[3, 0.3, 0, 0, 10, 15], [3, 0.8, 0, 0, 10, 30]]
    found = selection.lone_targets(pd.DataFrame(boxes, columns=["frame", "confidence", "x1", "y1", "x2", "y2"]))
    assert found[["frame", "confidence", "y2"]].to_numpy().tolist() == [[1, 0.9, 30], [3, 0.8, 30]]
