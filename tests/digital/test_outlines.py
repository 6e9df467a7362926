import pytest

from labd.core.errors import InvalidError
from labd.core.outlines import outline, rotations_of, target_of, width_of
from labd.core.scenes import CameraView

PEOPLE = [{"name": f"person-{n}", "class": "person", "box": [n * 100, 0, n * 100 + 50, 90]} for n in (1, 2)]
VIEW = CameraView(size=(1000, 500), pixels_per_cm=10, objects=PEOPLE)


@pytest.mark.parametrize(
    ("setup", "pixels"),
    [
        *(({"size": size}, 75) for size in (7.5, "7,5cm", "7.5 CM", "7.5x10cm", "7.5cm × 10cm", "7.5%")),
        ({"patch": "local-7,5cm"}, 75),
        ({"patch": 2.0}, None),
        ({"patch": "local-7cm", "size": "about 7cm"}, None),
    ],
)
def test_a_size_is_read_whole_or_not_at_all(setup, pixels):
    assert width_of(setup, VIEW) == pixels


def test_a_rotation_may_have_a_unit_and_is_never_dropped():
    assert rotations_of({"rotation": "30°", "axis": "Y", "rotation_z": "-5 deg"}) == {
        "rotation_y": 30,
        "rotation_z": -5,
    }
    with pytest.raises(InvalidError, match="not a number"):
        rotations_of({"rotation": "left"})


def test_a_class_with_two_objects_is_no_target():
    assert target_of({"target": "Person-2"}, VIEW).box[0] == 200
    assert outline({"patch": "a", "target": "person"}, VIEW) is None
    with pytest.raises(InvalidError, match="say which person: person-1, person-2"):
        target_of({"target": "person"}, VIEW)
