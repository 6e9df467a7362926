import math

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from labd.core.distances import gaps
from labd.core.errors import InvalidError
from labd.core.placing import Placement
from labd.imaging.pasting import paste, pasted
from labd.imaging.tensors import to_tensor

FRAME = (1280, 720)
angles = st.floats(-85, 85)


def projected(placement, field_of_view):
    """By SciPy's rotations and OpenCV's camera, in metres at a distance of 2."""
    focal = FRAME[0] / 2 / math.tan(math.radians(field_of_view) / 2)
    camera = np.array([[focal, 0, FRAME[0] / 2], [0, focal, FRAME[1] / 2], [0, 0, 1]])
    centre = 2 * np.linalg.inv(camera) @ (placement.x, placement.y, 1)
    flat = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * (placement.width, placement.height, 0) / focal
    turn = Rotation.from_euler("zxy", [placement.rotation_z, placement.rotation_x, placement.rotation_y], degrees=True)
    return cv2.projectPoints(flat, turn.as_rotvec(), centre, camera, None)[0][:, 0]


@given(
    st.floats(0, 1280), st.floats(0, 720), st.floats(5, 400), st.floats(5, 400), angles, angles, st.floats(-360, 360)
)
def test_corners_are_where_a_camera_would_project_them(x, y, width, height, about_x, about_y, about_z):
    placement = Placement(x, y, width, height, about_x, about_y, about_z)
    assert np.allclose(placement.corners(FRAME, 70), projected(placement, 70), atol=1e-3)


def test_the_signs_are_those_in_the_manual():
    def edges(**turn):
        corners = Placement(640, 360, 200, 200, **turn).corners(FRAME)
        return corners, [math.dist(corners[index], corners[(index + 1) % 4]) for index in range(4)]

    _, (top, _, bottom, _) = edges(rotation_x=40)
    _, (_, right, _, left) = edges(rotation_y=40)
    assert top > 200 > bottom
    assert right > 200 > left
    assert edges(rotation_z=90)[0][0] == pytest.approx((740, 260))  # The top left has gone to the top right.


def test_a_patch_that_would_touch_the_camera_is_refused():
    with pytest.raises(InvalidError, match="touch the camera"):
        Placement(640, 360, 1280, 4000, rotation_x=80).corners(FRAME)


@pytest.mark.parametrize("turn", [(0, 0, 0), (50, 0, 0), (0, -60, 0), (0, 0, 30), (35, 45, -110)])
def test_marks_on_a_pasted_patch_land_on_their_projected_points(turn):
    patch = np.zeros((200, 200, 3), np.uint8)
    for channel, (row, column) in enumerate([(20, 20), (20, 180), (180, 180)]):
        patch[row - 2 : row + 2, column - 2 : column + 2, channel] = 255
    frame = pasted(
        np.zeros((720, 1280, 3), np.uint8), to_tensor(patch), Placement(500, 400, 300, 300, *turn).corners(FRAME)
    )
    expected = projected(Placement(500, 400, 240, 240, *turn), 61.4)
    for channel in range(3):
        moments = cv2.moments(frame[..., channel])
        found = moments["m10"] / moments["m00"] + 0.5, moments["m01"] / moments["m00"] + 0.5
        assert math.dist(found, expected[channel]) < 0.15


def test_a_patch_at_its_own_size_is_copied_exactly_even_across_the_edge():
    rng = np.random.default_rng(0)
    picture, patch = rng.integers(0, 256, (60, 80, 3), np.uint8), rng.integers(0, 256, (10, 20, 3), np.uint8)
    expected = picture.copy()
    expected[25:35, 65:] = patch[:, :15]
    assert (pasted(picture, to_tensor(patch), Placement(75, 30, 20, 10).corners((80, 60))) == expected).all()


def test_a_fine_pattern_shrinks_to_its_mean_and_transparency_shows_the_picture():
    checks = np.indices((301, 301)).sum(0) % 2 * 255
    patch = np.dstack([checks] * 3 + [np.where(np.arange(301) < 150, 255, 0) * np.ones((301, 1))]).astype(np.uint8)
    frame = pasted(np.full((50, 50, 3), 7, np.uint8), to_tensor(patch), Placement(25, 25, 20, 20).corners((50, 50)))
    assert np.ptp(frame[16:34, 16:23].astype(int) - 127) <= 2 >= abs(frame[16:34, 16:23].mean() - 127.5)
    assert (frame[:, 27:] == 7).all()


def test_a_patch_that_is_edge_on_hides_nothing():
    picture = np.zeros((60, 80, 3), np.uint8)
    for turn in ({"rotation_x": 90}, {"rotation_y": -90}):
        assert not pasted(picture, torch.ones(3, 8, 8), Placement(40, 30, 20, 20, **turn).corners((80, 60))).any()


def test_the_gradient_of_a_pasted_patch_is_its_area():
    patch = torch.full((3, 16, 16), 0.5, requires_grad=True)
    corners = Placement(100, 60, 50, 50, 30, 20, 10).corners((200, 120))
    paste(torch.zeros(3, 120, 200), patch, corners)[0].sum().backward()
    assert patch.grad[0].sum().item() == pytest.approx(cv2.contourArea(np.float32(corners)), rel=0.01)


@given(st.floats(0, 300), st.floats(0, 200), st.floats(10, 250), st.floats(-60, 60), st.floats(0, 360))
def test_the_gap_to_a_box_is_that_of_the_nearest_two_points(x, y, side, about_x, about_z):
    corners, box = np.array(Placement(x, y, side, side / 2, about_x, 0, about_z).corners(FRAME)), (120, 80, 170, 110)
    edge = np.concatenate([np.linspace(corners[index], corners[index - 1], 2000) for index in range(4)])
    nearest = np.linalg.norm(edge - edge.clip(box[:2], box[2:]), axis=1).min()
    covered = cv2.pointPolygonTest(np.float32(corners), (145, 95), False) > 0
    assert gaps(corners[None], np.array([box], float))[0] == pytest.approx(0 if covered else nearest, abs=0.1)


def test_a_print_that_is_shrunk_a_hundredfold_shows_its_mean_colour():
    stripes = torch.zeros(3, 400, 400)
    stripes[:, :, ::4] = 1
    drawn = paste(torch.ones(3, 8, 8), stripes, [(2, 2), (6, 2), (6, 6), (2, 6)])
    assert drawn[:, 2:6, 2:6].numpy() == pytest.approx(0.25, abs=0.03)
