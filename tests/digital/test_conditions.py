import pytest

from labd.core.digital import Canvas, conditions_of
from labd.core.errors import InvalidError, TooLargeError
from labd.core.plans import parse_plan
from labd.core.scenes import CameraView

VIEW = CameraView(
    size=(1000, 500),
    pixels_per_cm=10,
    places={"Left": (100, 250)},
    objects=[{"class": "cup", "box": [600, 100, 900, 500]}],
)


def conditions(sweep, view=VIEW, **canvas):
    plan = parse_plan({"kind": "digital", "image": "a.png", "sweep": sweep})
    return conditions_of(plan, Canvas(view, (1000, 500), {"Local": 1, "noise": 1, "grey": 1}, 60, **canvas))


def test_a_patch_comes_with_its_control_and_the_bare_picture_once():
    rows = conditions({"size": {"from": "10%", "to": "30 %", "count": 3}})
    assert [(row["patch"], row.get("patch_px")) for row in rows] == [
        ("none", None),
        *((patch, side) for side in (100, 200, 300) for patch in ("noise", "Local")),
    ]
    assert {(row["patch_x"], row["patch_y"]) for row in rows[1:]} == {(500, 250)}


@pytest.mark.parametrize(("size", "side"), [(7, 70), ("7 cm", 70), ("0.5cm", 5), ("25%", 250), ("120px", 120)])
def test_a_size_is_in_centimetres_unless_it_says_otherwise(size, side):
    assert conditions({"Patch": "local", "size": size})[0]["patch_px"] == side


def test_a_target_centres_and_sizes_the_patch_and_gives_the_distance_from_elsewhere():
    [on] = conditions({"patch": "gray", "target": "Cup"})
    [beside] = conditions({"patch": "noise", "target": "cup", "position": "left", "size": 10})
    assert (on["patch"], on["patch_x"], on["patch_y"], on["patch_px"]) == ("grey", 750, 300, 100)
    assert beside["distance_px"] == 600 - 150


def test_a_grid_keeps_the_patch_inside_and_reaches_every_corner():
    rows = conditions({"patch": "local", "position": "grid", "size": "20%"})
    for axis, side in (("patch_x", 1000), ("patch_y", 500)):
        assert (min(row[axis] for row in rows), max(row[axis] for row in rows)) == (100, side - 100)


def test_a_twin_takes_the_lamps_factors_and_holds_the_rest():
    twin = {
        "lights": ["color", "level", "lux", "paper_hue", "a.exposure_us"],
        "held": {"color": "warm-white", "level": 60.0},
    }
    assert conditions({"patch": "none", "lux": 15, "paper_hue": 248, "exposure_us": 780}, **twin) == [
        {"patch": "none", "lux": 15, "color": "blue", "paper_hue": 248, "a.exposure_us": 780}
    ]


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"hue": 30}, 'the digital factor is "hue_shift"; for the lamp\'s own, use a twin'),
        ({"brightnes_gain": 2}, 'did you mean "brightness_gain"'),
        ({"size": 0.25}, 'or "25%"'),
        ({"size": ["7cm", "25%"]}, "all in cm"),
        ({"patch_x": 0.5}, 'write "50%"'),
        ({"patch_y": 501}, "outside 0 to 500"),
        ({"target": "mug"}, 'there is no "mug"'),
        ({"colors": 1}, "outside 2 to"),
        ({"position": "grid", "patch_x": 4}, "give either"),
    ],
)
def test_a_slip_is_refused_by_name(sweep, message):
    with pytest.raises(InvalidError, match=message):
        conditions(sweep)


def test_centimetres_need_a_scale_and_a_sweep_has_a_limit():
    with pytest.raises(InvalidError, match="scale is not known"):
        conditions({"size": 7}, CameraView(size=(1000, 500)))
    with pytest.raises(TooLargeError):
        conditions({name: {"from": 1, "to": 2, "count": 1000} for name in ("brightness_gain", "contrast_gain")})


def test_a_colour_or_level_replaces_the_hue_or_lux_at_which_a_twin_was_captured():
    twin = {"lights": ["color", "hue", "saturation", "level", "lux"], "held": {"hue": 40, "saturation": 20, "lux": 15}}
    [row] = conditions({"patch": "none", "color": "3000K", "level": 30}, **twin)
    assert row == {"patch": "none", "color": "3000K", "level": 30}


def test_a_twin_of_photos_is_not_left_in_the_dark():
    twin = {"lights": ["left", "right"], "held": {"left": 0, "right": 0}}
    assert conditions({"patch": "none"}, **twin) == [{"patch": "none"}]
    assert conditions({"patch": "none", "left": 1}, **twin) == [{"patch": "none", "left": 1, "right": 0}]


def test_the_unchanged_picture_is_a_condition_that_can_be_stored():
    plan = parse_plan({"kind": "digital", "image": "a.png", "conditions": [{}, {"lowpass": 5}]})
    found = conditions_of(plan, Canvas(VIEW, (1000, 500), {"noise": 1, "grey": 1}, 60))
    assert found == [{"patch": "none"}, {"patch": "none", "lowpass": 5}]
