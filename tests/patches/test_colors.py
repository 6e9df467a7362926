"""Photos are made with scikit-image, and colours checked with colorsys and SciPy, none of which the analysis uses."""

import colorsys
import io
import itertools

import numpy as np
import pytest
import skimage
from PIL import Image
from scipy.stats import circmean, circstd, wasserstein_distance

from labd.core.errors import InvalidError
from labd.core.schema import validate
from labd.core.scoring import Source
from labd.patches.colors import analyse, compare
from labd.patches.colors_schema import Where
from labd.patches.printing_files import Named
from labd.patches.rectify import oriented, rectified
from labd.patches.rectify_finding import find

CORNERS = np.array([(120.0, 40.0), (235.0, 55.0), (225.0, 160.0), (110.0, 170.0)])
NOISE = np.random.default_rng(0).integers(0, 256, (48, 48, 3), np.uint8)
BLOTCHES = np.asarray(Image.fromarray(NOISE[:10, :12]).resize((72, 60), Image.BICUBIC))
ROOM = skimage.data.coffee()[::2, ::2]


def photo_of(patch, corners=CORNERS, light=(1, 1, 1)):
    own = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * patch.shape[1::-1]
    back = skimage.transform.estimate_transform("projective", corners - 0.5, own - 0.5)
    rgba = np.dstack([patch, np.full(patch.shape[:2], 255)])[..., :4].astype(float)
    seen = skimage.transform.warp(rgba, back, output_shape=ROOM.shape[:2], order=1)
    return np.round((ROOM + (seen[..., :3] - ROOM) * seen[..., 3:] / 255) * light).astype(np.uint8)


def of_hues(degrees):
    return np.round([np.multiply(colorsys.hsv_to_rgb(each / 360 % 1, 1, 1), 255) for each in degrees]).astype(np.uint8)


def test_the_numbers_agree_with_colorsys_and_scipy():
    before, after = NOISE.reshape(-1, 3), (NOISE.reshape(-1, 3) * (0.7, 0.5, 0.4) + 30).astype(np.uint8)
    old, new = (
        np.hstack([np.array([colorsys.rgb_to_hsv(*row) for row in each / 255])[:, 1:] * 100, each])
        for each in (before, after)
    )
    found = compare(before, after)
    for index, name in enumerate(["saturation", "value", "red", "green", "blue"]):
        ours, a, b = found[name], old[:, index], new[:, index]
        assert [ours.original.mean, ours.original.std, ours.photo.mean, ours.photo.std] == pytest.approx(
            [a.mean(), a.std(), b.mean(), b.std()], abs=1e-3
        )
        assert [ours.shift, ours.distance] == pytest.approx([(b - a).mean(), wasserstein_distance(a, b)], abs=1e-3)
        assert sum(ours.original.shares) == pytest.approx(1)
    assert found["red"].photo.shares == pytest.approx(np.bincount(after[:, 0] // 8, minlength=32) / len(after))


def test_hue_is_a_circle():
    degrees = np.linspace(-25, 15, 200)
    hue = compare(of_hues(degrees), of_hues(degrees + 20))["hue"]
    assert hue.original.mean == pytest.approx(circmean(degrees, 360), abs=0.1)
    assert hue.original.std == pytest.approx(circstd(degrees, 360), abs=0.1)
    assert [hue.photo.mean, hue.shift, hue.distance] == pytest.approx([15, 20, 20], abs=0.2)
    assert compare(of_hues([10]), of_hues([340]))["hue"].shift == pytest.approx(-30, abs=0.2)
    assert compare(of_hues([358, 2]), of_hues([0, 0]))["hue"].original.shares[0] == 1


def test_greys_have_no_hue_and_a_rainbow_has_no_mean():
    greys, rainbow = np.full((36, 3), 90, np.uint8), of_hues(range(0, 360, 10))
    hue = compare(greys, rainbow)["hue"]
    assert [hue.original.mean, hue.photo.mean, hue.shift, hue.distance] == [None] * 4
    mixed = np.vstack([greys, of_hues([200])])
    assert compare(mixed, mixed)["hue"].original.mean == pytest.approx(200, abs=0.2)


@pytest.mark.parametrize(
    "typed",
    [
        "10.5,20 30,20 30,40 10,40",
        "10.5, 20, 30, 20, 30, 40, 10, 40",
        "10.5,20,30,20,30,40,10,40",
        "(10.5, 20), (30, 20), (30, 40), (10, 40)",
        "[[10.5,20],[30,20],[30,40],[10,40]]",
        "10,5 20; 30 20; 30 40; 10 40",
        "10.5\t20\r\n30\t20\r\n30\t40\r\n10\t40\r\n",
        "x1=10.5 y1=20 x2=30 y2=20 x3=30 y3=40 x4=10 y4=40",
        "Top left: 10.5px, 20px; top right: 30x20; BR: 30/40; BL: 10 40",
        [10.5, 20, 30, 20, 30, 40, 10, 40],
        np.array([[10.5, 20], [30, 20], [30, 40], [10, 40]]),
    ],
)
def test_corners_are_read_as_people_type_them(typed):
    assert validate(Where, {"corners": typed}).corners == ((10.5, 20), (30, 20), (30, 40), (10, 40))


@pytest.mark.parametrize("typed", ["1,2 3,4", "1,2 3,4 5,6 7,8 9,10", "1,2 3,4 5,6 7,nan", "10,5,20 30,20 3,4 1,4", ""])
def test_other_than_four_points_is_refused(typed):
    with pytest.raises(InvalidError, match="four points"):
        validate(Where, {"corners": typed})


@pytest.mark.parametrize("true", [CORNERS, np.roll(CORNERS, 1, axis=0), CORNERS[::-1]], ids=["up", "turned", "mirror"])
def test_corners_in_any_order_give_the_patch_the_right_way_up(true):
    photo = photo_of(BLOTCHES, true)
    for order in list(itertools.permutations(true))[::3]:
        assert np.array_equal(oriented(BLOTCHES, photo, np.array(order), False), true)
    assert oriented(BLOTCHES, photo, true / (300, 200), False) == pytest.approx(true)
    assert np.abs(rectified(photo, true, (72, 60)).astype(int) - BLOTCHES)[2:-2, 2:-2].mean() < 2.5


def test_a_pattern_finer_than_the_patch_is_averaged():
    stripes = np.zeros((200, 300, 3), np.uint8)
    stripes[:, ::2] = 200
    assert rectified(stripes, np.array([(0, 0), (190, 0), (190, 190), (0, 190)]), (10, 10)).astype(
        int
    ) == pytest.approx(100, abs=6)


@pytest.mark.parametrize(
    ("corners", "as_given", "words"),
    [
        (CORNERS - (100, 0), False, "does not look like the patch"),
        (CORNERS[:, ::-1], False, "outside the photo, which is 300 × 200"),
        (np.array([(10, 10), (90, 10), (50, 90), (50, 30)]), False, "between the others"),
        (CORNERS[[0, 2, 1, 3]], True, "cross"),
        (CORNERS / 20, False, "at least 8 pixels"),
    ],
)
def test_corners_that_cannot_be_the_patchs_are_refused(corners, as_given, words):
    with pytest.raises(InvalidError, match=words):
        oriented(BLOTCHES, photo_of(BLOTCHES), corners, as_given)


def test_corners_as_given_are_not_doubted_and_a_plain_patch_is_upright():
    assert np.array_equal(oriented(BLOTCHES, ROOM, CORNERS[::-1], True), CORNERS[::-1])
    assert np.array_equal(oriented(np.full((9, 9, 3), 128, np.uint8), ROOM, CORNERS[::-1], False), CORNERS)


@pytest.mark.parametrize(
    ("patch", "corners"),
    [
        (NOISE, CORNERS),
        (BLOTCHES, np.roll(CORNERS, 2, axis=0)),
        (BLOTCHES, np.array([(30.0, 30.0), (66.0, 31.0), (66.0, 61.0), (29.0, 60.0)])),
    ],
    ids=["noise", "upside down", "small"],
)
def test_the_patch_is_found_under_a_coloured_light(patch, corners):
    assert find(patch, photo_of(patch, corners, (0.9, 0.4, 0.2))) == pytest.approx(corners, abs=1)


QUARTERS = np.kron(NOISE[:2, :2], np.ones((30, 30, 1), np.uint8))
STRIPES = np.repeat(BLOTCHES[30:31], 60, axis=0)


@pytest.mark.parametrize(
    ("patch", "photo"),
    [
        (BLOTCHES, photo_of(np.asarray(Image.fromarray(NOISE[20:30, :12]).resize((72, 60), Image.BICUBIC)))),
        (BLOTCHES, photo_of(BLOTCHES)[:, :200]),
        (BLOTCHES, ROOM[:10, :10]),
        (QUARTERS, photo_of(QUARTERS)),
        (STRIPES, photo_of(STRIPES)),
        (NOISE[:1, :1], photo_of(NOISE[:1, :1])),
    ],
    ids=["absent", "cut off", "tiny photo", "quarters", "stripes", "plain"],
)
def test_corners_that_the_photo_does_not_fix_are_not_guessed(patch, photo):
    assert find(patch, np.ascontiguousarray(photo)) is None


def test_a_patch_that_is_not_found_asks_for_its_corners(tmp_path):
    Image.fromarray(NOISE).save(tmp_path / "patch.png")
    Image.fromarray(ROOM).save(tmp_path / "photo.png")
    with pytest.raises(InvalidError, match="give its corners"):
        analyse(*(Named(name, Source(tmp_path / name)) for name in ("patch.png", "photo.png")), Where())


def test_a_cut_out_patch_is_compared_without_its_background_and_keeps_its_outline(tmp_path):
    y, x = np.mgrid[:60, :72]
    patch = np.dstack([BLOTCHES, 255 * (np.hypot(x - 36, y - 30) < 29)]).astype(np.uint8)
    Image.fromarray(patch).save(tmp_path / "$\\frac$ \U0010fffd.png")
    Image.fromarray(photo_of(patch, light=(1, 0.5, 1))).save(tmp_path / "photo.png")
    made = analyse(Named.of(tmp_path / "$\\frac$ \U0010fffd.png"), Named.of(tmp_path / "photo.png"), Where(), "svg")
    channels = made.colors.channels
    assert [channels["red"].shift, channels["blue"].shift] == pytest.approx([0, 0], abs=0.5)
    assert channels["green"].photo.mean == pytest.approx(channels["green"].original.mean / 2, abs=0.5)
    assert np.array_equal(np.asarray(Image.open(io.BytesIO(made.rectified_png)))[..., 3], patch[..., 3])
    assert b"$\\frac$" in made.figure
    assert b"SIMULATED" not in made.figure
