from dataclasses import astuple

import numpy as np
import pytest
from skimage import data, transform

from labd.analysis.registration import register
from labd.core.errors import InvalidError
from labd.core.truth import TrueBox

BOXES = [TrueBox("cup", 170, 40, 410, 300, name="mine"), TrueBox("spoon", 470, 290, 530, 340)]


def seen_again(picture, warp, light=(1, 1, 1), patch=False):
    rng = np.random.default_rng(0)
    moved = transform.warp(picture, warp.inverse, order=3, mode="edge") * 255
    if patch:
        moved[120:260, 200:340] = rng.integers(0, 256, (14, 14, 3)).repeat(10, 0).repeat(10, 1)
    shaded = moved * light * np.linspace(1, 0.7, picture.shape[1])[:, None]
    return np.clip(shaded + rng.normal(0, 1.5, picture.shape), 0, 255).astype(np.uint8)


def expected(box, warp):
    x, y = (box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2
    left, top, right, bottom = warp(np.array([[box.x1, y], [x, box.y1], [box.x2, y], [x, box.y2]]) - 0.5) + 0.5
    return [left[0], top[1], right[0], bottom[1]]


def swing(degrees):
    lens, (sin, cos) = np.array([[500, 0, 300], [0, 500, 200], [0, 0, 1]]), np.sin(np.radians([degrees, 90 - degrees]))
    return transform.ProjectiveTransform(lens @ [[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]] @ np.linalg.inv(lens))


@pytest.mark.parametrize("light", [(1, 1, 1), (0.25, 0.25, 0.25), (1, 0.2, 0.1), (1.6, 1.6, 1.6)])
@pytest.mark.parametrize(
    "warp",
    [
        transform.SimilarityTransform(translation=(0, 0)),
        transform.SimilarityTransform(translation=(-23.4, 11.7)),
        transform.SimilarityTransform(scale=1.04, rotation=0.05, translation=(6, -20)),
        swing(3),
    ],
    ids=["still", "shift", "turn and zoom", "swing"],
)
def test_boxes_follow_a_nudge_within_a_pixel_under_other_light_and_a_patch(warp, light):
    result = register(data.coffee(), seen_again(data.coffee(), warp, light, patch=True), BOXES)
    for box, moved in zip(BOXES, result.boxes, strict=True):
        assert astuple(moved)[1:5] == pytest.approx(expected(box, warp), abs=1)
        assert (moved.label, moved.name) == (box.label, box.name)


def test_a_large_picture_gets_its_shift_in_its_own_pixels():
    large = (transform.resize(data.coffee(), (1080, 1920)) * 255).astype(np.uint8)
    result = register(large[:-40, :-30], large[40:, 30:], BOXES[1:])
    assert result.shift_px == pytest.approx(50, abs=1)
    assert astuple(result.boxes[0])[1:5] == pytest.approx([440, 250, 500, 300], abs=1)


def test_a_busy_patch_that_moved_is_not_taken_for_the_camera():
    before, after = data.coffee(), data.coffee()
    before[100:260, 100:260] = after[130:290, 140:300] = data.gravel()[:160, :160, None]
    assert register(before, after, BOXES).shift_px < 0.5


def test_other_scenes_are_refused_even_with_one_thing_in_common():
    desk, other = data.coffee()[:, :512], data.astronaut()[:400]
    desk[100:260, 100:260] = other[110:270, 120:280] = data.gravel()[:160, :160, None]
    for picture in (other, data.astronaut()[100:500], np.zeros_like(desk)):
        with pytest.raises(InvalidError, match="do not show the same scene"):
            register(desk, picture, [])


def test_more_than_a_nudge_is_refused():
    desk = data.coffee()
    with pytest.raises(InvalidError, match="more than a nudge"):
        register(desk, desk[::-1, ::-1], BOXES)
    with pytest.raises(InvalidError, match='"spoon" is now outside'):
        register(desk[:, 60:], desk[:, :-60], BOXES)
    with pytest.raises(InvalidError, match="made at 600 × 400"):
        register(desk, desk[:300], BOXES)
