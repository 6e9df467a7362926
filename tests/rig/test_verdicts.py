import cv2
import numpy as np
import pytest
import skimage.data

from labd.rig.commands import Command
from labd.rig.flaws import Kind
from labd.rig.looks import sample
from labd.rig.observations import Arrival, Observation
from labd.rig.verdicts import (
    Tolerance,
    compare,
    inspect,
    plausible_color,
    sensor_left_behind,
    stuck_sensor,
    verified_by,
)
from labd.rig.views import movement
from labd_drivers.camera import Frame
from labd_drivers.colors import PRESETS
from labd_drivers.light import LightState
from labd_drivers.sensor import Reading

PHOTO = (cv2.resize(skimage.data.astronaut(), (640, 360)) / 255) ** 2.2 * 0.6 + 0.02
TOLERANCE = Tolerance(0.015, count_lux=0.83)
NOISE = np.random.default_rng(0)


def jpeg(light=1.0, photo=PHOTO):
    encoded = 255 * (photo * light) ** (1 / 2.2) + NOISE.normal(0, 2, photo.shape)
    return cv2.imencode(".jpg", np.clip(encoded, 0, 255).astype(np.uint8)[..., ::-1])[1].tobytes()


def seen(*pictures, light=1.0, photo=PHOTO, lux=(15,), controls=None, unseen=(), damaged=0):
    pictures = pictures or [jpeg(light, photo) for _ in range(3)]
    frames = [Frame(n, n, data, "jpeg", 640, 360, damaged=n < damaged) for n, data in enumerate(pictures)]
    readings = [Reading(0, 1, value, "", None if value is not None else "read failed") for value in lux]
    locked = {"cam": {"exposure_us": 15600}}
    samples = {"cam": [sample(frame) for frame in frames]}
    return Observation(Arrival(0, 0, unseen), samples, {"lux": readings} if lux else {}, controls or locked, locked)


def kind(flaw):
    return flaw and flaw.kind


def test_each_flaw_of_an_observation_is_named():
    def judged(*pictures, **options):
        return kind(inspect(seen(*pictures, **options), TOLERANCE, still=True))

    whole = jpeg()
    holed = whole[: len(whole) // 2] + whole[len(whole) // 2 + 3000 :]
    assert judged() is None
    assert judged(*[jpeg() for _ in range(9)], damaged=1) is None
    assert judged(jpeg(), whole, whole) is Kind.FROZEN
    assert judged(jpeg(), holed, jpeg()) is Kind.DAMAGED
    assert judged(*[jpeg() for _ in range(6)], damaged=3) is Kind.DAMAGED
    assert judged(jpeg(), jpeg(), jpeg(1.03)) is Kind.UNSTEADY
    assert judged(lux=(15, 20)) is Kind.UNSTEADY
    assert judged(lux=(None, None)) is Kind.SENSOR
    assert judged(controls={"cam": {"exposure_us": 100}}) is Kind.LOST_LOCK


def test_a_real_webcams_padded_frame_with_no_huffman_tables_is_whole(shared_data, capfd):
    data = (shared_data / "userfiles/mjpeg_without_huffman_table.jpg").read_bytes()
    assert sample(Frame(0, 0, data, "jpeg", 0, 0)).cells is not None
    assert capfd.readouterr().err == ""


def test_identical_frames_that_are_fully_clipped_are_good_but_the_camera_vouches_for_nothing():
    clipped = seen(*[jpeg(500)] * 3, lux=(61,))
    assert inspect(clipped, TOLERANCE, still=True) is None
    assert verified_by(clipped.look, TOLERANCE) == "sensor"
    assert verified_by(seen().look, TOLERANCE) == "camera+sensor"
    assert verified_by(seen(lux=()).look, TOLERANCE) == "camera"
    assert verified_by(seen(light=0.005, lux=(0.8,)).look, TOLERANCE) == "none"


def test_a_subject_may_move_only_in_a_scene_that_is_not_still():
    moved = PHOTO.copy()
    moved[100:160, 200:260] = 0.9
    pictures = seen(jpeg(), jpeg(photo=moved), jpeg())
    assert inspect(pictures, TOLERANCE, still=True)
    assert inspect(pictures, TOLERANCE, still=False) is None


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"light": 1.005}, None),
        ({"light": 1.025}, Kind.WRONG_LIGHT),
        ({"light": np.array([1.05, 1, 0.95])}, Kind.WRONG_COLOR),
        ({"light": 0.03, "lux": (0.4,)}, Kind.UNPOWERED),
        ({"light": 0.5, "lux": (8,), "unseen": (Command("lamp", LightState(70)),)}, Kind.IGNORED),
        ({"light": 1.6}, Kind.LOST_LOCK),
        ({"lux": (25,)}, Kind.SENSOR),
    ],
)
def test_a_light_that_differs_from_its_known_look_is_given_its_likeliest_cause(options, expected):
    room = seen(light=0.03, lux=(0.4,)).look
    assert kind(compare(seen(**options), seen().look, room, TOLERANCE)) is expected


def test_blue_for_red_is_caught_with_no_calibration():
    def judged(light, color):
        looks = seen(light=np.array(light)).look, seen().look, seen(light=0.01).look
        return kind(plausible_color(looks[0], PRESETS[color], looks[1], PRESETS["cold-sky"], looks[2]))

    assert judged([1.4, 0.15, 0.05], "saturated-red") is judged([0.08, 0.1, 1.4], "blue") is None
    assert judged([0.08, 0.1, 1.4], "saturated-red") is judged([1, 1, 1], "blue") is Kind.WRONG_COLOR


def test_a_nudged_camera_and_a_moved_object_are_told_apart_and_from_a_change_of_light():
    before, moved = seen().views(), PHOTO.copy()
    moved[100:160, 200:260] = PHOTO[100:160, 215:275]
    assert movement(before, seen(light=1.07).views()) is None
    assert kind(movement(before, seen(photo=np.roll(PHOTO, 3, axis=1)).views())) is Kind.CAMERA_MOVED
    assert kind(movement(before, seen(photo=moved).views())) is Kind.OBJECT_MOVED
    assert movement(before, seen(photo=moved).views(), still=False) is None


@pytest.mark.parametrize(
    ("light", "before", "after", "stuck"),
    [
        (0.3, 12.7, 12.7, True),
        (2, 12.7, 12.7, True),
        (0.02, 0, 0, True),
        (0.3, 12.7, 4.2, False),
        (0.9, 12.7, 12.7, False),
        (0.6, 1.7, 1.7, False),
    ],
)
def test_a_sensor_that_misses_a_change_of_level_that_it_could_resolve_is_stuck(light, before, after, stuck):
    flaw = stuck_sensor(seen(lux=(before,)).look, seen(light=light, lux=(after,)).look, TOLERANCE)
    assert kind(flaw) is (Kind.SENSOR if stuck else None)


@pytest.mark.parametrize(
    ("light", "before", "after", "left"),
    [
        (1.5, 12.5, 12.5, True),
        (np.array([0.7, 0.2, 0.1]), 12.5, 13.3, True),
        (np.array([1.6, 0.8, 0.3]), 12.5, 12.5, False),
        (1.5, 12.5, 18.3, False),
        (1.05, 60, 60, False),
        (0.6, 1.7, 1.7, False),
    ],
)
def test_in_any_colour_lux_must_follow_a_light_that_changes_one_way_in_every_channel(light, before, after, left):
    assert sensor_left_behind(seen(lux=(before,)).look, seen(light=light, lux=(after,)).look, TOLERANCE) is left


@pytest.mark.parametrize("sent", [-1, float("nan"), float("inf")])
def test_an_error_code_from_any_driver_is_no_reading(sent):
    assert kind(inspect(seen(lux=(sent,)), TOLERANCE, still=True)) is Kind.SENSOR
