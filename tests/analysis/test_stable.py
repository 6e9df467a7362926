import pandas as pd
import pytest

from labd.analysis.stable import name_objects, stable_objects
from labd.core.errors import InvalidError
from labd.core.truth import TrueBox


def seen(label, x, frames, confidence=0.8, width=100):
    return [(frame, label, confidence, x + frame % 3 - 1, 10, x + width, 110) for frame in frames]


def stable(rows, frames=10, **options):
    table = pd.DataFrame(rows, columns=["frame", "label", "confidence", "x1", "y1", "x2", "y2"])
    return stable_objects(table, frames, **options)


def test_only_objects_seen_in_enough_frames_are_kept_with_their_median_box():
    rows = seen("cup", 300, range(10)) + seen("cup", 20, range(8)) + seen("dining table", 500, range(7))
    rows += seen("vase", 700, range(10), confidence=0.2)
    assert stable(rows) == [TrueBox("cup", 20, 10, 120, 110), TrueBox("cup", 300, 10, 400, 110)]
    assert len(stable(rows, share=0.7)) == 3
    assert stable(rows, frames=20) == stable([]) == []


def test_two_boxes_in_one_frame_are_one_sighting():
    assert stable(seen("cup", 20, range(5)) + seen("cup", 25, range(5))) == []


def test_an_odd_box_does_not_move_the_object():
    rows = seen("cup", 20, range(9)) + seen("cup", 20, [9], confidence=0.99, width=199)
    assert stable(rows) == [TrueBox("cup", 20, 10, 120, 110)]


def test_one_object_under_two_classes_keeps_the_surer_but_one_inside_another_stays():
    rows = seen("bowl", 22, range(10), 0.4) + seen("cup", 20, range(10)) + seen("spoon", 30, range(10), width=30)
    assert [box.label for box in stable(rows)] == ["spoon", "cup"]


def test_names_are_unique_and_count_from_the_left():
    boxes = [TrueBox(label, x, 0, x + 5, 5) for label, x in [("cup", 50), ("spoon", 9), ("cup", 10), ("vase", 0)]]
    boxes += [TrueBox("bowl", 0, 0, 5, 5, name="Vase"), TrueBox("spoon", 0, 0, 5, 5, crowd=True)]
    assert [box.name for box in name_objects(boxes)] == ["cup-2", "spoon", "cup-1", "vase-1", "Vase", "spoon-crowd"]
    with pytest.raises(InvalidError, match="two objects are named"):
        name_objects([boxes[4], boxes[4]])
