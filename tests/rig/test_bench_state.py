import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st

from labd.rig import looks, views
from labd.rig.bench_state import Reference, find_bench_change
from labd.rig.flaws import Kind
from labd.rig.references import Baseline
from labd.rig.verdicts import Tolerance

SCENE = cv2.resize(skimage.data.astronaut(), (640, 360)) * 0.7 + 30
TOLERANCE = Tolerance(0.015, count_lux=0.83)
BARE = {"patch": "none"}
PATCHED = {"patch": "local"}


def add_print(scene, seed, left=300, top=150, size=43):
    """A noise print of mean grey. At the default size it is 4 cm of a 60 cm scene."""
    pixels = cv2.GaussianBlur(np.random.default_rng(seed).uniform(0, 255, (size, size, 3)), (0, 0), 1)
    scene = scene.copy()
    scene[top : top + size, left : left + size] = pixels
    return scene


def move_object(scene):
    scene = scene.copy()
    scene[40:110, 60:130] = scene[40:110, 72:142]
    return scene


def shift_camera(scene, distance_px=4.0):
    transform = np.array([[1, 0, distance_px], [0, 1, 0]], float)
    return cv2.warpAffine(scene, transform, scene.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def capture_view(scene, light=1.0, seed=0):
    noise = np.random.default_rng(seed).normal(0, 1, scene.shape)
    return views.view_of([np.clip(scene * light ** (1 / 2.2) + noise, 0, 255).round().astype(np.uint8)])


def make_reference(scene=SCENE, light=1.0, setup=1, placement=1, values=None, has_trials=True):
    view = capture_view(scene, light, seed=setup + round(1000 * light))
    cells = cv2.resize(view.astype(np.float32), (looks.COLUMNS, looks.ROWS), interpolation=cv2.INTER_AREA)
    baseline = Baseline(looks.Look({"cam": cells}, 15 * light), None, {"cam": view}, False)
    stored = Baseline.from_json(baseline.to_json())
    return Reference(setup, placement, values or {}, lambda: stored, has_trials)


def find_change(*references, still=True):
    """Return the cause's kind and whether it starts a segment, for the last of `references`."""
    change = find_bench_change(list(references[:-1]), references[-1], TOLERANCE, still)
    return change and (change.cause.partition(":")[0], change.starts_segment)


def test_the_first_reference_is_no_change():
    assert find_change(make_reference()) is None


def test_a_lamp_that_loses_six_percent_gradually_stays_in_its_segment_and_so_does_its_cold_restart():
    history = [make_reference(light=light) for light in (1, 0.98, 0.96, 0.94)]
    assert [find_change(*history[:count]) for count in (2, 3, 4)] == [None] * 3
    assert find_change(*history, make_reference(light=0.998)) is None


@pytest.mark.parametrize("lights", [(1, 0.95), (1, 1.05), (1, 0.97, 0.94, 0.91, 0.88)])
def test_a_jump_of_the_light_or_a_drift_beyond_any_warm_up_starts_a_segment(lights):
    assert find_change(*(make_reference(light=light) for light in lights)) == (Kind.DRIFT, True)


def test_a_move_starts_a_segment_unless_objects_are_expected_to_move():
    assert find_change(make_reference(), make_reference(shift_camera(SCENE))) == (Kind.CAMERA_MOVED, True)
    assert find_change(make_reference(), make_reference(move_object(SCENE))) == (Kind.OBJECT_MOVED, True)
    assert find_change(make_reference(), make_reference(move_object(SCENE)), still=False) is None


def test_a_camera_that_is_nudged_while_a_patch_goes_up_starts_a_segment():
    patched = add_print(SCENE, 1)
    assert find_change(make_reference(values=BARE), make_reference(patched, setup=2, values=PATCHED)) is None
    nudged = make_reference(shift_camera(patched), setup=2, values=PATCHED)
    assert find_change(make_reference(values=BARE), nudged) == (Kind.CAMERA_MOVED, True)


def test_a_manual_factor_may_move_the_camera_and_change_the_light():
    later = make_reference(shift_camera(SCENE), light=0.8, setup=2, values={"height": 2.0})
    assert find_change(make_reference(values={"height": 1.0}), later) is None


def test_a_lamp_set_by_hand_may_change_the_light_but_not_move_the_camera():
    first = make_reference(values={"level": 60.0})
    assert find_change(first, make_reference(light=0.6, setup=2, values={"level": 50.0})) is None
    nudged = make_reference(shift_camera(SCENE), light=0.6, setup=2, values={"level": 50.0})
    assert find_change(first, nudged) == (Kind.CAMERA_MOVED, True)


@pytest.fixture(scope="module")
def first_placements():
    return make_reference(values=BARE), make_reference(add_print(SCENE, 1), setup=2, values=PATCHED)


@pytest.mark.parametrize("left", [300, 312, 450])
def test_a_new_placement_stays_in_the_segment(first_placements, left):
    second = make_reference(add_print(SCENE, 1, left), setup=4, placement=2, values=PATCHED)
    assert find_change(*first_placements, second) is None


def test_an_object_that_moves_between_placements_starts_a_segment(first_placements):
    bare = make_reference(move_object(SCENE), setup=3, placement=2, values=BARE)
    assert find_change(*first_placements, bare) == (Kind.OBJECT_MOVED, True)
    patched = make_reference(add_print(move_object(SCENE), 1, 305), setup=4, placement=2, values=PATCHED)
    assert find_change(*first_placements, patched) == (Kind.OBJECT_MOVED, True)


def test_a_patch_that_is_put_up_again_outdates_only_its_own_setup(first_placements):
    again = make_reference(add_print(SCENE, 1, 305), setup=2, values=PATCHED)
    assert find_change(*first_placements, again) == (Kind.OBJECT_MOVED, False)
    # Without a picture of the bare scene, the patch cannot be told from any other object.
    assert find_change(first_placements[1], again) == (Kind.OBJECT_MOVED, True)


def test_one_small_print_in_place_of_another_is_seen():
    before = capture_view(add_print(SCENE, 1))
    after = capture_view(add_print(SCENE, 2), seed=1)
    assert 12 < np.abs(before.astype(float) - after)[150:193, 300:343].mean() < 25
    assert views.movement({"cam": before}, {"cam": after}).kind is Kind.OBJECT_MOVED


def test_a_print_that_moves_before_a_plain_background_is_no_camera_shift():
    scene = np.full(SCENE.shape, 120.0)
    scene[:, :240] = cv2.GaussianBlur(SCENE[:, 160:400], (0, 0), 3)
    before, after = (capture_view(add_print(scene, 1, left, 130, size=100)) for left in (300, 306))
    assert views.movement({"cam": before}, {"cam": after}, still=False) is None


@settings(max_examples=15)
@given(st.floats(0.93, 1.07), st.floats(0, 0.3), st.integers(1, 1000))
def test_noise_a_little_light_and_vibration_are_no_movement(light, distance_px, seed):
    scene = add_print(SCENE * 1.3, 1)  # Its highlights are clipped.
    before = views.from_text(views.to_text(capture_view(scene)))
    after = capture_view(shift_camera(scene, distance_px), light, seed)
    assert views.movement({"cam": before}, {"cam": after}) is None


def test_a_grey_reference_of_format_1_is_compared_with_a_colour_one():
    grey = cv2.resize(cv2.cvtColor(capture_view(SCENE), cv2.COLOR_RGB2GRAY), (320, 180), interpolation=cv2.INTER_AREA)
    assert views.movement({"cam": grey}, {"cam": capture_view(SCENE, seed=1)}) is None
    assert views.movement({"cam": grey}, {"cam": capture_view(shift_camera(SCENE))}).kind is Kind.CAMERA_MOVED
