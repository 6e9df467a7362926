import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.core.errors import InvalidError
from labd.core.photosim import Place, places
from labd.core.plans import parse_plan
from labd.core.plans.photosim import Background, Spacing

ENDS = {"file": "a.png", "near": {"y": 500, "height": 200}, "far": {"y": 340, "height": 40}}
PLAN = {"kind": "photosim", "figure": "person.png", "backgrounds": ENDS}


def grid(aspect=0.5, spacing=0.5, **fields):
    return list(places(Background(**ENDS | fields), (1000, 562), aspect, Spacing(x=spacing, y=spacing)))


def test_the_grid_steps_by_half_the_figure_and_ends_on_the_near_row():
    found = grid()
    rows = sorted({(place.bottom, place.bottom - place.top) for place in found})
    assert rows == [(340, 40), (360, 60), (390, 90), (435, 135), (500, 200)]
    assert [place.left for place in found if place.bottom == 500] == list(range(0, 901, 50))
    assert [place.left for place in found if place.bottom == 340] == list(range(0, 981, 10))


def test_a_box_as_region_includes_its_own_edges():
    found = [place.values for place in grid(region=[200, 390, 400, 500])]
    assert {each["y"] for each in found} == {390, 435, 500}
    assert [each["x"] for each in found if each["y"] == 500] == [200, 250, 300, 350, 400]


def test_nobody_stands_in_a_notch_of_the_region():
    notched = [[0, 300], [400, 300], [400, 450], [600, 450], [600, 300], [1000, 300], [1000, 520], [0, 520]]
    feet = [place.values for place in grid(region=notched)]
    assert {each["y"] for each in feet if 400 < each["x"] < 600} == {500}
    assert {each["x"] > 500 for each in feet if each["y"] == 340} == {False, True}


@given(
    st.floats(0.05, 3),
    st.floats(0.2, 3),
    st.lists(st.tuples(st.integers(-100, 1100), st.integers(300, 562)), min_size=3, max_size=3),
)
def test_every_place_is_in_the_picture_and_the_region_and_is_named_by_its_factors(aspect, spacing, triangle):
    found = grid(aspect, spacing, region=triangle)
    assert len(set(found)) == len(found)
    for place in found:
        assert 0 <= place.left < place.right <= 1000
        assert cv2.pointPolygonTest(np.float32(triangle), (place.values["x"], place.values["y"]), True) > -1e-3
        assert Place.at(**place.values, aspect=aspect) == place


def test_rows_of_the_picture_before_it_was_resized_are_refused():
    with pytest.raises(InvalidError, match=r"near: .* row 700 does not fit .* 1000 × 562 after resizing"):
        grid(near={"y": 700, "height": 200})


def test_the_defaults_are_the_papers():
    plan = parse_plan(PLAN)
    [request] = [each.request(plan) for each in plan.detectors]
    assert (request.model, request.classes) == ("yolov4-tiny", ("person",))
    assert (request.min_confidence, request.nms_iou, plan.resize) == (0.0001, 0.03, 1000)
    assert parse_plan(plan.model_dump(mode="json", exclude_none=True)) == plan


def test_a_plan_reads_as_people_type_it():
    plan = parse_plan(PLAN | {"Patterns": ["Average", "1/F", "fractal", "My Cloth.png"], "shading": ["No", "yes"]})
    assert [*plan.patterns[:2], plan.patterns[2].file, *plan.shading] == ["mean", "1/f", "My Cloth.png", False, True]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"backgrounds": ENDS | {"near": ENDS["far"], "far": ENDS["near"]}}, "near must be lower"),
        ({"backgrounds": ENDS | {"run": 3}}, 'either "file"'),
        ({"backgrounds": ENDS | {"region": [1, 2, 3]}}, "a region is a box"),
        ({"patterns": "stripes"}, 'unknown pattern "stripes"'),
        ({"scene": "desk"}, 'unknown field "scene"'),
    ],
)
def test_a_slip_is_named(change, reason):
    with pytest.raises(InvalidError, match=reason):
        parse_plan(PLAN | change)
