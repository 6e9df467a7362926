import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.core.plans.patch import Variation
from labd.patches.places import EXACT, has_room, in_the_clear, on_target

FRAME = (640, 480)
rectangles = st.tuples(st.integers(0, 600), st.integers(0, 440), st.integers(5, 300), st.integers(5, 300))


@given(st.lists(rectangles, max_size=6), st.integers(0, 1000))
def test_a_global_patch_is_inside_the_picture_and_touches_no_object(objects, seed):
    boxes = np.array([(x, y, x + width, y + height) for x, y, width, height in objects], float).reshape(-1, 4)
    corners = in_the_clear(FRAME, boxes, 0.25, Variation(rotation=45), np.random.default_rng(seed))
    assert corners is not None or not has_room(FRAME, boxes, 0.25)
    if corners is not None:
        assert (corners >= 0).all() and (corners <= FRAME).all()
        for x1, y1, x2, y2 in boxes:
            outline = np.float32([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
            assert cv2.intersectConvexConvex(np.float32(corners), outline)[0] < 0.01


@pytest.mark.parametrize(("gap_px", "fits"), [(161, True), (159, False)])
def test_the_only_gap_is_found_if_the_patch_just_fits(gap_px, fits):
    walls = np.array([(0, 0, 100, 480), (100 + gap_px, 0, 640, 480)], float)
    assert has_room(FRAME, walls, 0.25) == fits


def test_free_places_are_drawn_in_proportion_to_their_area():
    # The centre can be in 80 to 120 or in 440 to 560.
    wall, rng = np.array([(200, 0, 360, 480)], float), np.random.default_rng(0)
    left = [in_the_clear(FRAME, wall, 0.25, EXACT, rng)[0, 0] < 200 for _ in range(800)]
    assert np.mean(left) == pytest.approx(0.25, abs=0.05)


def test_a_local_patch_is_in_the_middle_of_its_box_at_a_share_of_its_diagonal():
    corners = on_target(np.array([100.0, 50, 400, 450]), 0.2, EXACT, np.random.default_rng(0))
    assert corners == pytest.approx(np.array([(200, 200), (300, 200), (300, 300), (200, 300)]))


def test_variation_reaches_its_limits_and_no_further():
    variation, rng = Variation(position_percent=10, size_percent=20, rotation=30, tilt=0), np.random.default_rng(0)
    drawn = np.array([on_target(np.array([0.0, 0, 300, 400]), 0.2, variation, rng) for _ in range(500)])
    tops = drawn[:, 1] - drawn[:, 0]
    for values, low, high in (
        (drawn.mean(axis=1)[:, 1], 160, 240),
        (np.hypot(*tops.T), 80, 120),
        ([math.degrees(math.atan2(down, across)) for across, down in tops], -30, 30),
    ):
        assert low <= min(values) < low + 2 and high - 2 < max(values) <= high
