import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labd.core.errors import InvalidError
from labd.core.scoring import Source
from labd.imaging.registration import compute_detail_map, estimate_motion
from labd.twin import photos
from labd.twin.alignment import align_photos
from labd.twin.model import Twin
from tests.twin import world

HEIGHT, WIDTH, MARGIN = 120, 160, 40
MIXES = [(1, 0), (0, 1), (1, 1), (0.5, 1), (1, 0.5)]


def make_surfaces(seed):
    blocks = np.random.default_rng(seed).uniform(0.05, 0.7, (25, 30, 3)).repeat(8, 0).repeat(8, 1)
    return cv2.GaussianBlur(blocks, (0, 0), 1)


def view_scene(left, right, shift=(0, 0), degrees=0, seed=0):
    """Return the light that reaches a camera in which the scene is rotated about the centre, and then shifted."""
    ramp = np.linspace(0.9, 0.1, WIDTH + 2 * MARGIN)[:, None]
    light = make_surfaces(seed) * (left * ramp + right * ramp[::-1])
    matrix = cv2.getRotationMatrix2D((MARGIN + WIDTH / 2, MARGIN + HEIGHT / 2), degrees, 1)
    matrix[:, 2] += np.subtract(shift, MARGIN)
    return cv2.warpAffine(light, matrix, (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC).clip(0)


def fit_twin(directory, lights):
    rows = [({"left": left, "right": right}, light) for (left, right), light in zip(MIXES, lights, strict=True)]
    return Twin.of(*photos.fit(photos.read_sheet(world.sheet(directory, rows)), hold_out=False))


def save_groups(directory, groups):
    return [
        [
            Source(world.saved(directory / f"{row}-{column}.png", world.photo(light, noise=4, seed=[row, column])))
            for column, light in enumerate(group)
        ]
        for row, group in enumerate(groups)
    ]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.tuples(st.floats(-14, 14), st.floats(-14, 14)), st.floats(-2, 2), st.floats(0.3, 2))
def test_a_shift_is_recovered_under_any_rotation_and_lighting(shift, degrees, amount):
    reference = world.photo(view_scene(1, 0))
    moving = world.photo(view_scene(0, amount, shift, degrees), seed=1)
    motion = estimate_motion(compute_detail_map(reference), compute_detail_map(moving))
    centre = np.array([WIDTH / 2, HEIGHT / 2])
    np.testing.assert_allclose(cv2.perspectiveTransform(centre[None, None], motion)[0, 0] - centre, shift, atol=0.25)


def test_shifted_photos_give_the_twin_of_the_position_that_most_share(tmp_path, caplog):
    moves = [((5.5, -3), 0), ((0, 0), 0), ((-2, 1.3), 1), ((0, 0), 0), ((0.6, 0), 0)]
    twin = fit_twin(tmp_path, [view_scene(*mix, *move) for mix, move in zip(MIXES, moves, strict=True)])
    assert world.rms(twin.render({"left": 0.7, "right": 0.7}), view_scene(0.7, 0.7)) < 2
    assert "0.png by 6." in caplog.text
    assert "1.png" not in caplog.text


def test_only_the_repeat_that_moved_is_resampled_and_dark_photos_are_named(tmp_path):
    lit = [view_scene(1, 0), view_scene(1, 0), view_scene(1, 0, (0, 3))]
    groups = save_groups(tmp_path, [[view_scene(0, 0)] * 2, lit, [view_scene(0, 1)]])
    alignment = align_photos(groups)
    assert list(alignment.motions) == [groups[1][2]]
    assert alignment.unchecked == [groups[0][0]]


@pytest.mark.parametrize(
    ("light", "cause"),
    [
        (view_scene(1, 1, seed=1), "2.png cannot be registered"),
        (view_scene(1, 1)[::-1, ::-1], "2.png cannot be registered"),
        (view_scene(1, 1, (30, 0)), r"2.png: the camera moved by 30 px \(limit 16\)"),
        (np.hstack([view_scene(1, 1, (0, 4))[:, :80], view_scene(1, 1, (0, -4))[:, 80:]]), "2.png"),
    ],
    ids=["another scene", "upside down", "too far", "parallax"],
)
def test_a_photo_that_cannot_be_registered_is_refused_by_name(tmp_path, light, cause):
    lights = [view_scene(*mix) for mix in MIXES]
    lights[2] = light
    with pytest.raises(InvalidError, match=cause):
        fit_twin(tmp_path, lights)


@pytest.mark.parametrize("scene", ["diff", "spdif", "ymug"])
def test_real_photos_whose_shadows_move_are_not_resampled(shared_data, scene):
    alignment = align_photos([[Source(file)] for file in sorted((shared_data / "lights" / scene).glob("*.png"))])
    assert (alignment.motions, alignment.unchecked) == ({}, [])


@pytest.mark.parametrize("shadow_count", [20, 35, 50])
def test_moving_shadows_in_a_plain_scene_are_not_taken_for_camera_motion(tmp_path, shadow_count):
    def light_scene(shadow_offset):
        light = np.full((240, 320, 3), 0.5)
        for index, (row, column) in enumerate(np.random.default_rng(0).permutation(list(np.ndindex(7, 10)))):
            top = 15 + 30 * row
            left = 15 + 30 * column + (shadow_offset if index < shadow_count else 0)
            light[top : top + 8 + index % 7, left : left + 8 + index % 5] = 0.1
        return light

    assert align_photos(save_groups(tmp_path, [[light_scene(0)], [light_scene(4)]])).motions == {}
