import base64
import io
import json
import re
from dataclasses import astuple
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from labd.core.classes import class_name
from labd.core.errors import InvalidError
from labd.core.truth import TrueBox
from labd.labels.assignment import assign_labels
from labd.labels.reading import Index, Labelled, read_labels


def read(files):
    texts = {name: content if isinstance(content, str) else json.dumps(content) for name, content in files.items()}
    return read_labels({name: text.encode() for name, text in texts.items()})


def read_folder(folder):
    return read_labels({str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*.*")})


def corners(labelled, size=(200, 100), digits=6):
    return sorted((box.label, *(round(x, digits) for x in astuple(box)[1:5])) for box in labelled.in_pixels(*size))


def only(files):
    [labelled] = read(files).values()
    return corners(labelled)


def region(kind="rectanglelabels", label="cup", **value):
    return {"id": "r", "type": kind, "original_width": 200, "original_height": 100, "value": value | {kind: [label]}}


def studio(*results, image="/data/upload/3/1975dcba-my_desk.jpg"):
    return [{"data": {"image": image}, "annotations": [{"result": list(results)}]}]


def cvat(shapes):
    return {"a.xml": f'<annotations><image name="my desk.jpg" width="200" height="100">{shapes}</image></annotations>'}


def coco(**annotation):
    return {
        "images": [{"id": 7, "file_name": "C:\\photos\\My Desk.JPG", "width": 200, "height": 100}],
        "categories": [{"id": 3, "name": "Potted_Plant"}],
        "annotations": [{"image_id": 7, "category_id": 3, "bbox": [1, 1, 5, 5]} | annotation],
    }


@given(st.integers(0, 99), st.integers(0, 49), st.integers(1, 100), st.integers(1, 50))
def test_one_box_reads_the_same_from_six_formats(x, y, width, height):
    x2, y2 = x + width, y + height
    formats = [
        {"a.json": coco(bbox=[x, y, width, height])},
        {
            "labels/my desk.txt": f"1 {(x + x2) / 400} {(y + y2) / 200} {width / 200} {height / 100}\r\n",
            "data.yaml": "names: {0: cup, 1: potted plant}",
            "train.txt": "images/my desk.jpg",
        },
        {
            "my desk.xml": "<annotation><object><name>pottedplant</name><part><name>leaf</name></part><bndbox>"
            f"<xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object></annotation>"
        },
        cvat(f'<box label="potted-plant" xtl="{x}" ytl="{y}" xbr="{x2}" ybr="{y2}"/><tag label="day"/>'),
        {
            "a.json": {
                "imagePath": "..\\my desk.png",
                "shapes": [{"label": "pottedplant", "points": [[x2, y], [x, y2]]}],
            }
        },
        {"a.json": studio(region(label="Potted plant", x=x / 2, y=y, width=width / 2, height=height))},
    ]
    for files in formats:
        assert corners(assign_labels(read(files), ["my desk.jpg"]).labels[0]) == [("potted plant", x, y, x2, y2)]


def test_a_published_set_imports_the_same_from_each_of_its_formats(shared_data):
    folders = sorted((shared_data / "userfiles/same_boxes_five_formats/gts").iterdir())
    indexes = [Index(read_folder(folder)) for folder in folders]
    assert len(indexes) == 6
    for image in ("2007_000170.jpg", "2007_000250.jpg", "2007_000661.jpg"):
        size = indexes[0].find(image).size
        first, *others = (corners(index.find(image), size, digits=2) for index in indexes)
        assert first
        assert others == [first] * 5
    assert corners(indexes[0].find("2007_000250.jpg"), (500, 375)) == [
        ("bottle", 97, 124, 150, 297),
        ("dining table", 1, 170, 474, 375),
    ]
    assert [box.crowd for box in indexes[4].find("2007_000250.jpg").boxes] == [True, False]  # The table is `difficult`.


def test_real_exports_of_labelme_and_label_studio(shared_data):
    folder = shared_data / "userfiles"
    outlines = read_folder(folder / "labelme/instance_segmentation")["2011_000003.jpg"]
    assert [box.label for box in outlines.boxes] == ["person", "person", "bottle"]
    mouse = Index(read_folder(folder / "labelstudio_yolo")).find("3-Tasten-Maus_Microsoft_1.jpg")
    assert [box.label for box in mouse.boxes] == ["mouse"]
    tasks = read_labels({"export": (folder / "labelstudio_export.json").read_bytes()})
    assert tasks["/image1"].boxes[0].x1 == pytest.approx(0.37887067 * 2800)


def test_each_tool_turns_a_rectangle_about_its_own_pivot():
    assert only({"a.json": studio(region(x=25, y=20, width=20, height=10, rotation=90))}) == [("cup", 40, 20, 50, 60)]
    turned = cvat('<box label="cup" xtl="50" ytl="20" xbr="90" ybr="30" rotation="90"/>')
    assert only(turned) == [("cup", 65, 5, 75, 45)]


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": "0 0.1 0.4 0.2 0.2 0.3 0.6", "obj.names": "cup\n\n"},
        {"a.txt": "0 0,2 0,4 0,2 0,4", "classes.txt": "\ufeffcup"},
        {"a.txt": "0 0.2 0.4 0.2 0.4 0.9 0.9 2 0.1 0.1 2", "pose.yml": "kpt_shape: [2, 3]\nnames: [cup]"},
        {"x/labels/a.txt": "0 0.2 0.4 0.2 0.4", "x/classes.txt": "cup", "y/classes.txt": "cat"},
        {"a.txt": "0 0.2 0.4 0.2 0.4 3", "_darknet.labels": "cup"},
        {"a.txt": "0 0.1 0.4 0.2 0.2 0.3 0.6 17", "data.yaml": '{"names": ["cup", true]}', "empty.yaml": ""},
        {"a.txt": "imagesource:webcam\ngsd:null\n20 40 40 20 60 40 40 60 cup 0"},
        {"a.json": coco(bbox=[], segmentation=[[20, 40, 40, 20, 60, 60]]) | {"categories": [{"id": 3, "name": "cup"}]}},
        {
            "a.json": studio(
                region(
                    "vectorlabels", closed=True, vertices=[{"x": 10, "y": 40}, {"x": 20, "y": 20}, {"x": 30, "y": 60}]
                )
            )
        },
        cvat('<polygon label="cup" points="20,40;40,20;60,60"/>'),
        cvat('<ellipse label="cup" cx="40" cy="40" rx="20" ry="20" rotation="30"/>'),
        cvat('<mask label="cup" left="20" top="20" width="40" height="40" rle="0, 1600"/>'),
        {"a.json": studio(region("polygonlabels", points=[[10, 40], [20, 20], [30, 60]]))},
        {"a.json": studio(region("ellipselabels", x=20, y=40, radiusX=10, radiusY=20))},
        {"a.json": studio(region("rectangle"), region("labels", x=10, y=20, width=20, height=40))},
        {
            "a.json": {
                "imagePath": "a",
                "shapes": [{"label": "cup", "shape_type": "circle", "points": [[40, 40], [52, 56]]}],
            }
        },
        {
            "a.json": {
                "imagePath": "a",
                "shapes": [
                    {"label": "cup", "group_id": 0, "points": [[20, 20], [30, 30], [20, 30]]},
                    {"label": "cup", "group_id": 0, "points": [[50, 50], [60, 60]]},
                    {"label": "handle", "shape_type": "point", "points": [[1, 1]]},
                ],
            }
        },
    ],
)
def test_other_shapes_become_the_box_around_them(files):
    assert only(files) == [("cup", 20, 20, 60, 60)]


def test_label_studio_gives_the_ground_truth_or_else_the_latest_and_skips_unlabelled_tasks():
    def annotation(label, day, **flags):
        return {"result": [region(label=label, x=0, y=0, width=9, height=9)], "updated_at": f"2024-01-0{day}", **flags}

    annotations = {
        "/data/local-files/?d=day%201/a.jpg": [annotation("cat", 2), annotation("dog", 1)],
        "https://example.org/b%20.jpg?token=1": [annotation("cat", 1, ground_truth=True), annotation("dog", 2)],
        "c.jpg": [annotation("dog", 1, was_cancelled=True)],
    }
    labels = read({"a.json": [{"data": {"img": image}, "annotations": own} for image, own in annotations.items()]})
    assert {image: own.boxes[0].label for image, own in labels.items()} == {"day 1/a.jpg": "cat", "/b .jpg": "cat"}


def test_an_image_without_objects_is_labelled_and_a_crowd_is_marked():
    assert read({"a.txt": "", "classes.txt": "cup"})["a"].boxes == []
    [labelled] = read({"a.json": coco(iscrowd=1)}).values()
    assert labelled.in_pixels(200, 100)[0].crowd


def yolo(row, names="cup"):
    return {"a.txt": f"0 0.5 0.5 0.1 0.1\n{row}", "classes.txt": names}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "0 0.5 0.5 0.1 0.1"}, "a.txt: YOLO files give classes by number only; add the classes.txt"),
        (yolo("1 0.5 0.5 0.1 0.1"), "a.txt: line 2: class 1 is not among the 1 names"),
        (yolo("0 50 50 10 10"), "line 2: 50 is not from 0 to 1"),
        (yolo("0 0.5 0.5 0.1 0.1 0.9"), "line 2: 6 numbers"),
        (yolo("cup 0.5 0.5 0.1 0.1"), 'line 2: "cup" is not a number'),
        ({"a.txt": "0 0.5 0.5 0 0.1", "classes.txt": "cup"}, "no shape gives a box.* no width .*: line 1"),
        ({"a.txt": ".1 .1 .2 .1 .2 .2 .1 .2 cup 0"}, "line 1: the corners of an oriented box .* in pixels"),
        ({"a.txt": "1 1 5 1 5 5 1 5 cup 0\n0 .5 .5 .1 .1"}, "line 2: this file has oriented boxes"),
        ({"a.json": coco(bbox=[])}, "annotations.0 of .*: bbox must be"),
        (yolo("", "cup\0"), "has a control character"),
        (yolo("", "\ncup"), "classes.txt: line 1 is empty"),
        (yolo("") | {"data.yaml": "names: [cat]"}, "list different classes"),
        ({"a.json": coco(category_id=9)}, "a.json: annotations.0: no category has the id 9"),
        ({"a.json": coco(image_id=9)}, "no image has the id 9"),
        ({"a.json": coco(bbox=[1, 2, float("nan"), 4])}, "annotations.0.bbox.2"),
        ({"a.json": coco(), "b.json": coco(bbox=[2, 2, 2, 2])}, "a.json and b.json give different labels"),
        ({"a.json": coco(), "b.json": '{\n"images": ['}, "b.json: line 2: this is not valid JSON"),
        ({"a.json": "[" * 100_000}, "nested too deeply"),
        ({"a.json": studio(region("brushlabels", rle=[1]))}, "task 1: region r: its rle data is truncated"),
        ({"a.json": studio(region("bitmasklabels", imageDataURL="data:,AAAA"))}, "region r: .* not a PNG"),
        ({"a.json": studio(region("videorectangle"))}, 'region r has the unsupported type "videorectangle"'),
        ({"a.json": studio(region("rectangle", x=1, y=1, width=5, height=5))}, "have no class: task 1: region r"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>'}, "a.xml: this XML declares entities"),
        ({"a.xml": "<annotation>\n<object></annotation>"}, "not valid XML.*line 2"),
        ({"a.xml": "<annotation><object><name>cup</name></object></annotation>"}, "object 1.xmin: this is needed"),
        ({"a.xml": "<annotations><track/></annotations>"}, "CVAT for images"),
        ({"notes.json": {"categories": []}, "README.txt": "hello"}, "no labelled image was found"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_place(files, message):
    with pytest.raises(InvalidError, match=message):
        read(files)


def test_labels_scale_to_a_resized_image_but_not_to_another_shape():
    labelled = Labelled([TrueBox("cup", 400, 300, 4400, 600)], (4000, 3000))
    assert corners(labelled, (400, 300)) == [("cup", 40, 30, 400, 60)]
    assert len(labelled.in_pixels(333, 250)) == 1
    with pytest.raises(InvalidError, match="4000 × 3000, but this one is 1280 × 720"):
        labelled.in_pixels(1280, 720)
    with pytest.raises(InvalidError, match="label it upright"):
        labelled.in_pixels(3000, 4000)
    with pytest.raises(InvalidError, match="lies outside"):
        Labelled(labelled.boxes).in_pixels(400, 300)


def test_cocos_classes_have_one_spelling_and_a_labs_own_keep_theirs():
    typed = ["Person ", "TV/monitor", "CellPhone", "Sofa", "Hard_Hat", "\N{FULLWIDTH LATIN SMALL LETTER C}up"]
    assert [class_name(name) for name in typed] == ["person", "tv", "cell phone", "couch", "Hard_Hat", "cup"]


def make_voc(*objects, filename=""):
    elements = "".join(
        f"<object><name>{name}</name>{extra}<bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax>"
        f"<ymax>{y2}</ymax></bndbox></object>"
        for name, x1, y1, x2, y2, extra in objects
    )
    return f"<annotation><filename>{filename}</filename>{elements}</annotation>"


def test_cvats_rotation_attribute_applies_in_its_coco_and_voc_exports():
    expected = [("potted plant", 65, 5, 75, 45)]
    assert only({"a.json": coco(bbox=[50, 20, 40, 10], segmentation=[], attributes={"rotation": 90.0})}) == expected
    attribute = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    assert only({"a.xml": make_voc(("pottedplant", 50, 20, 90, 30, attribute))}) == expected
    assert only({"a.json": coco(bbox=[65, 5, 10, 40], attributes={"rotation": "left"})}) == expected


@pytest.mark.parametrize(
    "files",
    [
        {
            "a.xml": make_voc(
                ("cup", 1, 1, 5, 5, "<difficult>1</difficult>"), ("cup", 6, 6, 9, 9, "<difficult>0</difficult>")
            )
        },
        {"a.txt": "1 1 5 1 5 5 1 5 cup 1\n6 6 9 6 9 9 6 9 cup"},
    ],
)
def test_a_difficult_object_is_a_crowd(files):
    assert [box.crowd for box in read(files)["a"].boxes] == [True, False]


def test_a_boolean_class_is_named_as_ultralytics_names_it():
    assert only({"a.txt": "1 0.2 0.4 0.2 0.4", "data.yaml": "names: {0: cup, 1: true}"})[0][0] == "True"


def test_a_local_files_name_keeps_its_plus_and_ampersand():
    task = studio(region(x=0, y=0, width=9, height=9), image="/data/local-files/?d=photos/red+blue&green%20%231.jpg")
    assert list(read({"a.json": task})) == ["photos/red+blue&green #1.jpg"]


def encode_brush_mask(rgba):
    """Encode as Label Studio does: 8-bit values, short runs as literals, and long runs as repeats."""
    bits = f"{rgba.size:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    for value, run in groupby(rgba.ravel().tolist()):
        length = len(list(run))
        bits += f"000{length - 1:03b}" + f"{value:08b}" * length if length < 4 else f"111{length - 1:016b}{value:08b}"
    return [int(bits[index : index + 8].ljust(8, "0"), 2) for index in range(0, len(bits), 8)]


def encode_bitmask(rgba):
    stream = io.BytesIO()
    Image.fromarray(rgba).save(stream, "PNG")
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 6)), min_size=1, max_size=30),
    st.sampled_from([(0, 0, 0, 255), (255, 255, 255, 255), (9, 9, 0, 9)]),
)
def test_a_brush_or_bitmask_region_becomes_the_box_around_its_opaque_pixels(pixels, color):
    rows, columns = zip(*pixels, strict=True)
    rgba = np.zeros((5, 7, 4), np.uint8)
    rgba[0, 0] = (200, 200, 200, 0)
    rgba[rows, columns] = color
    brush = region("brushlabels", format="rle", rle=encode_brush_mask(rgba))
    for result in (brush, region("bitmasklabels", imageDataURL=encode_bitmask(rgba))):
        [labelled] = read({"a.json": studio(result | {"original_width": 7, "original_height": 5})}).values()
        assert labelled.boxes == [TrueBox("cup", min(columns), min(rows), max(columns) + 1, max(rows) + 1)]


def test_a_vector_regions_box_includes_the_extreme_of_its_curve():
    """A cubic with both control points 40 from its chord reaches 3/4 of that."""
    vertices = [
        {"x": 10, "y": 60, "isBezier": True, "controlPoint2": {"x": 10, "y": 20}},
        {"x": 30, "y": 60, "isBezier": True, "controlPoint1": {"x": 30, "y": 20}},
    ]
    assert only({"a.json": studio(region("vectorlabels", closed=True, vertices=vertices))}) == [("cup", 20, 30, 60, 60)]


CUP_REGION = region(x=10, y=20, width=20, height=40)
CUP_BOX = '<box label="cup" xtl="20" ytl="20" xbr="60" ybr="60"/>'
CUP_SHAPE = {"label": "cup", "points": [[20, 20], [60, 60]]}


@pytest.mark.parametrize(
    ("files", "expected_note"),
    [
        (
            {"my desk.txt": "0 .2 .4 .2 .4\n0 0.2 0.4 0.2 0.4", "classes.txt": "cup"},
            "duplicate.*: 1; .*desk.txt: line 2",
        ),
        ({"my desk.txt": "0 .2 .4 .2 .4\n0 .5 .5 0 .1", "classes.txt": "cup"}, "no width .* line 2"),
        ({"my desk.txt": "0 .2 .4 .2 .4 7", "classes.txt": "cup"}, "track id"),
        (cvat(CUP_BOX * 3), "duplicate.*: 2; .* shape 2"),
        (cvat(CUP_BOX + '<polyline label="cup" points="1,1;2,2"/>'), "Points, lines .* shape 2"),
        (cvat(CUP_BOX) | {"minimal.json": [{"image": "b.jpg"}]}, "hold no labels: 1; the first is minimal.json"),
        ({"my desk.xml": make_voc(("cup", 20, 20, 60, 60, ""), ("", 1, 1, 5, 5, ""))}, "no class.* object 2"),
        ({"my desk.json": {"imagePath": "", "shapes": [CUP_SHAPE, CUP_SHAPE | {"label": "__ignore__"}]}}, "shapes.1"),
        (
            {"a.json": studio(CUP_REGION, CUP_REGION | {"value": CUP_REGION["value"] | {"rectanglelabels": []}})},
            "no class",
        ),
        ({"a.json": studio(CUP_REGION, region("keypointlabels", x=5, y=5, width=0.3))}, "Points, lines"),
        ({"a.json": studio(CUP_REGION, region("vectorlabels", closed=False, vertices=[]))}, "Points, lines"),
    ],
)
def test_whatever_is_left_out_of_an_images_labels_has_a_note(files, expected_note):
    assignment = assign_labels(read(files), ["my desk.jpg"])
    assert corners(assignment.labels[0]) == [("cup", 20, 20, 60, 60)]
    [note] = assignment.notes
    assert re.search(expected_note, note)


def test_a_flat_box_on_another_image_does_not_affect_a_run():
    document = coco()
    document["images"].append({"id": 8, "file_name": "other.jpg"})
    document["annotations"].append({"image_id": 8, "category_id": 3, "bbox": [40, 50, 2, 0]})
    assignment = assign_labels(read({"a.json": document}), ["my desk.jpg"])
    assert corners(assignment.labels[0]) == [("potted plant", 1, 1, 6, 6)]
    assert assignment.notes == ['Labelled images that are assigned to none of the files: 1; the first is "other.jpg".']
