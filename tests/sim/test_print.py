"""A printed patch in the scene."""

import cv2
import numpy as np
import pytest
from PIL import Image

from labd.core.placing import Placement
from labd.sim.printer import printed, read_picture
from tests.sim.clients import fresh, logged, pixels, streaming

FIELDS = np.array([[(255, 0, 0), (0, 255, 0)], [(255, 255, 255), (0, 0, 255)]], np.uint8)


def saved(folder, picture):
    Image.fromarray(np.asarray(picture, np.uint8)).save(folder / "patch.png")
    return folder / "patch.png"


def print_of(colors, cm=7, size=None):
    """In sRGB."""
    rgba = np.dstack([colors, np.full(np.shape(colors)[:2], 255)]).astype(np.uint8)
    return printed(rgba, cm, size or rgba.shape[1::-1])[..., :3] ** (1 / 2.2) * 255


def test_the_printer_loses_gamut_and_contrast_but_keeps_greys_grey_and_in_order():
    for color in ([255, 0, 0], [0, 255, 0], [0, 0, 255], [0, 255, 255], [255, 0, 255], [255, 255, 0]):
        [[out]] = print_of([[color]])
        assert 60 < np.ptp(out) < 200
        assert out[np.equal(color, 255)].min() > out[np.equal(color, 0)].max()
    [greys] = print_of(np.repeat(np.arange(0, 256, 15)[None, :, None], 3, axis=2))
    assert greys[0].min() > 30
    assert greys[-1].max() < 245
    assert np.ptp(greys, axis=1).max() < 2
    assert (np.diff(greys, axis=0) > 0).all()


def test_a_small_print_loses_detail_that_a_large_one_keeps():
    stripes = np.repeat(np.tile([0, 255], (64, 32))[..., None], 3, axis=2)
    assert np.ptp(print_of(stripes, 2, (256, 256))[128, 50:200]) < 0.2 * np.ptp(print_of(stripes, 30, (256, 256)))


def test_sixteen_bits_and_a_phones_orientation_are_read(tmp_path):
    cv2.imwrite(str(tmp_path / "deep.png"), np.full((4, 4), 100 * 257, np.uint16))
    assert read_picture(tmp_path / "deep.png")[0, 0].tolist() == [100, 100, 100, 255]
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "phone.jpg", exif=exif)
    assert read_picture(tmp_path / "phone.jpg").shape == (8, 4, 4)


@pytest.mark.parametrize("camera", ["lifecam", "ausdom"])
def test_the_print_is_where_its_corners_are_said_to_be_even_after_a_nudge(bench, tmp_path, camera):
    bench.control.fire("camera_nudged", camera=camera)
    turns = {"rotation_x": 20, "rotation_y": -30, "rotation_z": 100}
    with streaming(bench, camera) as device:
        frames = []
        for picture in (np.zeros_like(FIELDS), np.full_like(FIELDS, 255), FIELDS):
            seen = bench.control.place("fields", saved(tmp_path, picture), cm=14, at=(32, 16), **turns)
            frames.append(pixels(buffer := fresh(device)))
    assert logged(bench, buffer).placed == bench.control.state().placed == "fields"
    corners, change = np.array(seen[camera].corners, np.float32), (frames[1] - frames[0]).mean(axis=2)
    found, said = (
        cv2.moments((change > np.median(change[change > 30]) / 2).astype(np.uint8)),
        cv2.moments(corners - 0.5),
    )
    assert found["m00"] == pytest.approx(said["m00"], rel=0.03)
    for moment in ("m10", "m01"):
        assert found[moment] / found["m00"] == pytest.approx(said[moment] / said["m00"], abs=0.4)
    x, y = np.round((corners + corners.mean(axis=0)) / 2).astype(int).T
    assert (frames[2][y, x] / frames[1][y, x])[:3].argmax(axis=1).tolist() == [2, 1, 0]


def test_pixels_and_turns_mean_what_they_do_in_a_digital_run(bench, tmp_path):
    file = saved(tmp_path, np.zeros((10, 20, 3)))
    turns = {"rotation_x": 25, "rotation_y": 40, "rotation_z": -15}
    seen = bench.control.place("p", file, px=80, at=(200, 70), camera="lifecam", **turns)["lifecam"]
    assert np.array(seen.corners) == pytest.approx(
        np.array(Placement(200, 70, 80, 40, **turns).corners((320, 180))), abs=0.7
    )
    seen = bench.control.place("p", file, cm=10, at=(100, 90), camera="ausdom")["ausdom"]
    assert seen.pixels_per_cm == pytest.approx(480 / (60 * 0.91), rel=0.005)
    assert seen.corners[0] == pytest.approx((100 - 5 * seen.pixels_per_cm, 90 - 2.5 * seen.pixels_per_cm))


def test_what_is_transparent_is_cut_away_and_a_print_may_hang_over_the_edge(bench, tmp_path):
    half = np.zeros((20, 20, 4))
    half[:, :10, 3] = 255
    with streaming(bench) as device:
        bare = pixels(fresh(device))
        bench.control.place("half", saved(tmp_path, half), px=60, at=(160, 5), camera="lifecam")
        change = np.abs(pixels(fresh(device)) - bare)
    assert change[:30, 135:155].mean() > 40
    assert change[:30, 168:188].mean() < 6


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cm": 0}, "0.5 to 60"),
        ({"cm": float("nan")}, "0.5 to 60"),
        ({"at": (640, 360)}, "outside the scene"),
        ({"px": 50}, "with a camera"),
        ({"camera": "kinect"}, "lifecam"),
        ({"rotation_y": 90}, "at most 85"),
        ({"rotation_y": 80, "at": (2, 16)}, "its back"),
        ({"file": __file__}, "not a whole PNG or JPEG"),
        ({"file": "absent.png"}, "No such file"),
    ],
)
def test_a_print_that_cannot_stand_is_refused_and_changes_nothing(bench, options, words):
    with pytest.raises(ValueError, match=words):
        bench.control.place("p", **options)
    assert bench.control.state().placed is None
