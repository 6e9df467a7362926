"""Near-duplicates, and the choice of test images."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.core.plans import parse_plan
from labd.core.truth import TrueBox
from labd.daemon.kinds.patch_split import find_undetected, order_candidates, restore_tests
from labd.daemon.kinds.patch_stock import Item
from labd.daemon.kinds.pictures import Picture
from labd.patches.near_duplicates import ImageSummary, cluster_images, create_thumbnail

PLAN = parse_plan({"kind": "patch", "method": "local", "target": "person", "detector": "a", "images": "asset:1"})
PERSON = TrueBox("person", 0, 0, 10, 10)


@pytest.fixture(scope="module")
def photos(shared_data):
    paths = sorted((shared_data / "coco/images").glob("*.jpg"))[:20]
    return [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in paths]


def label_clusters(images, compare_light=False, groups=None, has_known_condition=False):
    """Return for each image the index of the first image in its cluster."""
    summaries = [
        ImageSummary(create_thumbnail(image), cv2.mean(image)[:3], str(group), has_known_condition)
        for image, group in zip(images, groups or range(len(images)), strict=True)
    ]
    clusters = cluster_images(summaries, compare_light)
    return [clusters.index(cluster) for cluster in clusters]


def pad_image(image):
    return cv2.copyMakeBorder(image, 200, 200, 0, 0, cv2.BORDER_CONSTANT, value=(128, 128, 128))


def create_item(group, name="", boxes=()):
    return Item(Picture(name=name, sha256="", width=1, height=1), group, {}, list(boxes))


@pytest.mark.parametrize(
    "transform",
    [
        lambda image: cv2.imdecode(cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 30))[1], cv2.IMREAD_COLOR),
        lambda image: cv2.resize(image, (200, 150), interpolation=cv2.INTER_AREA),
        lambda image: image[30:-10, 45:],
        lambda image: np.roll(image, (15, -20), (0, 1)),
        np.fliplr,
        pad_image,
    ],
    ids=["re-encoded", "resized", "cropped", "shifted", "mirrored", "padded"],
)
def test_a_copy_joins_its_original_and_no_other_photo(photos, transform):
    assert label_clusters([*photos, *map(transform, photos)]) == [*range(len(photos))] * 2


def test_a_common_border_makes_no_near_duplicates(photos):
    assert label_clusters(list(map(pad_image, photos))) == list(range(len(photos)))


def test_the_frames_of_a_pan_are_one_cluster_in_any_order(photos):
    frames = [photos[0][:, left : left + 300] for left in np.random.default_rng(0).permutation(range(0, 330, 10))]
    assert set(label_clusters(frames)) == {0}


def test_images_of_one_scene_are_distinct_only_under_another_light(photos):
    images = [photos[0], photos[0] // 2, cv2.resize(photos[0], (320, 240))]
    assert label_clusters(images) == [0, 0, 0]
    assert label_clusters(images, compare_light=True) == [0, 1, 0]


def test_rig_frames_are_clustered_by_their_condition(photos):
    assert label_clusters([photos[0], photos[0], photos[1]], groups="aba", has_known_condition=True) == [0, 1, 0]


@given(st.lists(st.integers(0, 5), min_size=1, max_size=30))
def test_every_cluster_is_examined_before_any_is_repeated(cluster_numbers):
    items = [create_item(str(index)) for index in range(len(cluster_numbers))]
    clusters = {item.group: number for item, number in zip(items, cluster_numbers, strict=True)}
    ordered = order_candidates(items, clusters, 20)
    assert sorted(item.group for item in ordered) == sorted(clusters)
    assert {clusters[item.group] for item in ordered[: len(set(cluster_numbers))]} == set(cluster_numbers)


def test_a_cluster_with_most_of_the_images_is_the_last_to_be_held_out():
    clusters = dict.fromkeys("abcdefgh", 0) | {"i": 1, "j": 2}
    assert [item.group for item in order_candidates(list(map(create_item, clusters)), clusters, 20)[:3]] == [*"ija"]


def test_a_target_is_detected_only_by_a_box_of_its_class_at_an_iou_of_one_half():
    boxes = [
        PERSON,
        TrueBox("person", 20, 0, 30, 10),
        TrueBox("person", 40, 0, 50, 10),
        TrueBox("cup", 0, 0, 9, 9, crowd=True),
    ]
    detections = [TrueBox("person", 0, 0, 10, 5), TrueBox("person", 20, 0, 30, 4.9), TrueBox("cat", 40, 0, 50, 10)]
    assert find_undetected(boxes, detections) == [1, 2]
    assert find_undetected(boxes, []) == [0, 1, 2]


def test_an_undetected_target_is_restored_as_a_crowd():
    items = [create_item("a", "1.jpg", [PERSON] * 2), create_item("b", "2.jpg", [PERSON])]
    pinned = {"held_out": ["a", "b"], "test_images": [{"group": "a", "name": "1.jpg", "undetected": [0]}]}
    [item] = restore_tests(PLAN, pinned, items)
    assert [box.crowd for box in item.boxes] == [True, False]


def test_a_run_that_pinned_only_groups_keeps_its_test_images():
    items = [create_item(group, name) for group, name in ("a1", "b2", "c3", "a4")]
    assert [item.picture.name for item in restore_tests(PLAN, {"held_out": ["a", "c"]}, items)] == ["4", "3"]
