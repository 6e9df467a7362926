"""Which labels and which row of factors each image of a run receives."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.core.errors import InvalidError
from labd.core.scoring import Identity
from labd.core.truth import TrueBox
from labd.daemon.truth import check_label_classes
from labd.labels.archive import unpack_uploads
from labd.labels.assignment import assign_factors, assign_media_labels
from labd.labels.reading import read_labels


def make_voc(label, filename):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox>"
    return f"<annotation><filename>{filename}</filename><object><name>{label}</name>{box}</object></annotation>"


def make_labelme(label, filename):
    return json.dumps({"imagePath": filename, "shapes": [{"label": label, "points": [[1, 1], [5, 5]]}]})


def make_coco(labels_by_filename):
    return json.dumps(
        {
            "images": [{"id": name, "file_name": name} for name in labels_by_filename],
            "categories": [{"id": name, "name": label} for name, label in labels_by_filename.items()],
            "annotations": [
                {"image_id": name, "category_id": name, "bbox": [1, 1, 4, 4]} for name in labels_by_filename
            ],
        }
    )


def assign_classes(files, images):
    """Return the classes on each image, with None for an unlabelled one, and the notes as one text."""
    assignment = assign_media_labels(read_labels({path: text.encode() for path, text in files.items()}), images)
    classes = [labelled and [box.label for box in labelled.boxes] for labelled in assignment.labels]
    return classes, "\n".join(assignment.notes)


DIRECTORIES = ["train", "val", "dark", "day1/left", "day1/right", "day2/left"]
PATHS = [f"{directory}/{number}" for directory in DIRECTORIES for number in range(2)]


@given(st.sets(st.sampled_from(PATHS), min_size=1))
def test_an_image_never_takes_the_labels_of_a_namesake_in_another_directory(labelled_paths):
    images = [f"{path}.jpg" for path in PATHS]
    yolo_files = {f"labels/{path}.txt": f"{PATHS.index(path)} .5 .5 .1 .1" for path in labelled_paths}
    yolo_files["labels/classes.txt"] = "\n".join(PATHS)
    assert assign_classes(yolo_files, images)[0] == [[path] if path in labelled_paths else [] for path in PATHS]
    for files in (
        {f"labels/{path}.xml": make_voc(path, f"{path[-1]}.jpg") for path in labelled_paths},
        {f"labels/{path}.json": make_labelme(path, f"{path[-1]}.jpg") for path in labelled_paths},
        {"labels.json": make_coco({f"C:/photos/{path}.jpg": path for path in labelled_paths})},
    ):
        assert assign_classes(files, images)[0] == [[path] if path in labelled_paths else None for path in PATHS]


@pytest.mark.parametrize(
    "images", [["bright/a.jpg", "dark/a.jpg"], ["bright/a.jpg", "a.jpg"], ["bright/a.jpg", "bright/a.png"]]
)
def test_a_file_never_takes_the_row_of_a_namesake(images):
    with pytest.raises(InvalidError, match=f'no row, the first "{images[1]}" ."bright/a.jpg" is for another image'):
        assign_factors({"bright/a.jpg": {"lux": 300}}, images)


def test_one_row_for_two_namesakes_is_refused_and_an_unused_row_has_a_note():
    with pytest.raises(InvalidError, match=r'"a.jpg" could belong to "day1/a.jpg" or "day2/a.jpg"'):
        assign_factors({"a.jpg": {"lux": 1}}, ["day1/a.jpg", "day2/a.jpg"])
    rows, [note] = assign_factors({"a": {"lux": 1}, "b": {"lux": 2}}, ["a.jpg", "a.png"])
    assert rows == [{"lux": 1}, {"lux": 1}]
    assert note.endswith('none of the files: 1; the first is "b".')


@pytest.mark.parametrize(("make_file", "suffix"), [(make_voc, "xml"), (make_labelme, "json")])
def test_a_label_files_own_name_decides_unless_only_its_stated_name_matches(make_file, suffix):
    def make_files(**stated_names):
        return {f"{stem}.{suffix}": make_file(stem, stated) for stem, stated in stated_names.items()}

    classes, notes = assign_classes(make_files(a="b.jpg", b="a.jpg", c="d.jpg"), ["a.jpg", "b.jpg", "d.jpg"])
    assert classes == [["a"], ["b"], None]
    assert f'"a.jpg", which takes a.{suffix}, where the stated name is "b.jpg"' in notes
    assert assign_classes(make_files(a="image.jpg", b="image.jpg"), ["a.jpg", "b.jpg"])[0] == [["a"], ["b"]]
    assert assign_classes(make_files(first="a.jpg", second="b.jpg"), ["a.jpg", "b.jpg"])[0] == [["first"], ["second"]]
    with pytest.raises(InvalidError, match=r'both state "a\.jpg"'):
        assign_classes(make_files(first="a.jpg", second="a.jpg"), ["a.jpg"])
    with pytest.raises(InvalidError, match=f'the first that they name is "old.jpg" in first.{suffix}'):
        assign_classes(make_files(first="old.jpg"), ["a.jpg"])


def test_an_image_with_no_yolo_file_is_a_background_but_a_video_is_unlabelled():
    files = {"a.txt": "0 .5 .5 .1 .1", "classes.txt": "cup"}
    classes, notes = assign_classes(files, ["a.jpg", "b.jpg", "c.mp4"])
    assert classes == [["cup"], [], None]
    assert 'backgrounds with no objects: 1; the first is "b.jpg"' in notes
    assert 'no objects and no mAP: 1; the first is "c.mp4"' in notes
    with pytest.raises(InvalidError, match=r'b\.txt is named after "b\.jpg" but has no row'):
        assign_classes(files | {"b.txt": "a cup"}, ["a.jpg", "b.jpg"])


def test_two_uploads_of_one_name_are_both_read():
    uploads = [
        ("annotations.json", make_coco({name: label, "c.jpg": label}).encode())
        for name, label in [("a.jpg", "cup"), ("b.jpg", "cat")]
    ]
    label_set = read_labels(unpack_uploads(uploads))
    labels = assign_media_labels(label_set, ["a.jpg", "b.jpg"]).labels
    assert [labelled.boxes[0].label for labelled in labels] == ["cup", "cat"]
    with pytest.raises(InvalidError, match="which differ"):
        assign_media_labels(label_set, ["c.jpg"])


def test_a_class_that_no_detector_knows_is_refused_unless_it_is_ignored():
    detector = Identity(model="m", family="yolo", weights_sha256="", settings={}, labels=("cup", "cat"))
    boxes = [TrueBox(label, 1, 1, 5, 5) for label in ("cups", "cat", "lamp")]
    with pytest.raises(InvalidError, match=r'"cups": did you mean "cup".* ignore: \["cups", "lamp"\]'):
        check_label_classes(boxes, [detector], [])
    with pytest.raises(InvalidError, match='class "lamp"'):
        check_label_classes(boxes, [detector], ["cups"])
    check_label_classes(boxes, [detector], ["cups", "lamp"])
