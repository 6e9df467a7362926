from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from labd.analysis.matching import Found, Truth, match, pooled
from labd.core.errors import InvalidError

CLASSES = 4


def found_of(rows):
    table = np.array(rows, float).reshape(-1, 7)
    return Found(*table[:, :2].T.astype(int), table[:, 2].astype(np.float32), table[:, 3:].astype(np.float32))


def truth_of(rows):
    table = np.array(rows, float).reshape(-1, 7)
    return Truth(*table[:, :2].T.astype(int), table[:, 2:6], table[:, 6].astype(bool))


def rows_of(table, kept, first=0):
    columns = {field.name: getattr(table, field.name)[kept] for field in fields(table)}
    return type(table)(**columns | {"frame": columns["frame"] - first})


def made_up(seed, frames):
    """Few classes, scores and places, so that boxes compete and confidences and overlaps tie."""
    rng = np.random.default_rng(seed)
    step = rng.choice([1, 1, 0.25])
    found, truth = [], []
    for frame in range(frames):
        for _ in range(rng.choice([0, 1, 4, 12])):
            label, corner = rng.integers(CLASSES - 1), rng.integers(0, 3, 2) * 2
            box = np.concatenate([corner, corner + rng.choice([8, 10], 2)])
            truth.append([frame, label, *box, rng.random() < 0.15])
            for _ in range(rng.choice([0, 1, 1, 3])):
                said = label if rng.random() < 0.8 else rng.integers(CLASSES)
                found.append([frame, said, rng.integers(1, 9) / 8, *(box + rng.integers(-2, 3, 4) * step)])
        found += [[frame, rng.integers(CLASSES), rng.random(), 1, 1, 6, 7] for _ in range(rng.choice([0, 0, 2]))]
    return found_of(rng.permutation(found)), truth_of(rng.permutation(truth))


def pycocotools(found, truth, frames, classes=range(CLASSES), threshold=0.25, ious=None):
    def data_set(table, extras):
        coco = COCO()
        coco.dataset = {
            "images": [{"id": int(frame)} for frame in frames],
            "categories": [{"id": label} for label in range(CLASSES)],
            "annotations": [
                {"id": row + 1, "image_id": int(table.frame[row]), "category_id": int(table.label[row])}
                | {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), **extra}
                for row, ((x1, y1, x2, y2), extra) in enumerate(zip(table.boxes.tolist(), extras, strict=True))
                if extra.get("score", 1) >= threshold
            ],
        }
        coco.createIndex()
        return coco

    judge = COCOeval(
        data_set(truth, [{"iscrowd": int(crowd)} for crowd in truth.crowd]),
        data_set(found, [{"score": float(score)} for score in found.confidence]),
        "bbox",
    )
    judge.params.catIds, judge.params.areaRng, judge.params.maxDets = list(classes), [[0, 1e10]], [100]
    if ious:
        judge.params.iouThrs = ious
    judge.evaluate()
    judge.accumulate()
    return judge


def expected_map(*arguments, **options):
    precision = pycocotools(*arguments, **options).eval["precision"]
    return [part[part > -1].mean() if (part > -1).any() else np.nan for part in (precision[0], precision)]


def close(values):
    return pytest.approx(values, abs=1e-9, nan_ok=True)


seeds = st.integers(0, 2**32)


@given(seeds, st.sampled_from([0, 0.25, 0.6]))
def test_map_of_each_frame_is_pycocotools(seed, threshold):
    found, truth = made_up(seed, 4)
    matches = match(found, truth, 4, threshold)
    for frame in range(4):
        assert [matches.map50[frame], matches.map[frame]] == close(
            expected_map(found, truth, [frame], threshold=threshold)
        )
        assert matches.boxes[frame] == sum(score >= threshold for score in found.confidence[found.frame == frame])


@given(seeds, st.lists(st.integers(-1, 1), min_size=12, max_size=12), st.integers(0, 12), st.integers(0, 3))
def test_map_pooled_across_chunks_is_pycocotools(seed, group, cut, label):
    found, truth = made_up(seed, 12)
    records = [
        match(*(rows_of(part, (part.frame >= a) & (part.frame < b), a) for part in (found, truth)), b - a).record
        for a, b in ((0, cut), (cut, 12))
    ]
    result = pooled(records, group, 3)
    for number in (0, 1):
        frames = np.flatnonzero(np.array(group) == number)
        expected = expected_map(found, truth, frames, range(CLASSES)) if len(frames) else [np.nan, np.nan]
        assert [result.map50[number], result.map[number]] == close(expected)
        expected = expected_map(found, truth, frames, [label]) if len(frames) else [np.nan, np.nan]
        ap50, ap = result.select_class_precision(np.array([number]), np.array([label]))
        assert [*ap50, *ap] == close(expected)
    assert np.isnan(result.map[2])


@given(seeds)
def test_dropping_a_class_is_pycocotools_ignoring_it(seed):
    found, truth = made_up(seed, 6)
    record = match(rows_of(found, found.label != 1), rows_of(truth, truth.label != 1), 6).record
    result = pooled([record], [0] * 6, 1)
    assert [*result.map50, *result.map] == close(expected_map(found, truth, range(6), [0, 2, 3]))


@given(seeds, st.sampled_from([0.3, 0.5, 0.75, 1]))
def test_each_object_gets_the_box_that_pycocotools_gives_it(seed, iou):
    found, truth = made_up(seed, 5)
    expected = np.zeros(len(truth.frame))
    for cell in filter(None, pycocotools(found, truth, range(5), ious=[iou]).evalImgs):
        for true, box in zip(cell["gtIds"], cell["gtMatches"][0], strict=True):
            expected[true - 1] = found.confidence[int(box) - 1] if box else 0
    expected[truth.crowd] = np.nan
    matches = match(found, truth, 5, iou=iou)
    assert matches.confidence == close(expected)
    assert list(matches.iou >= iou) == list(expected > 0)


def test_only_100_boxes_of_a_class_count_for_map_but_every_object_keeps_its_confidence():
    boxes = [[10 * place, 0, 10 * place + 8, 8] for place in range(130)]
    found = found_of([[0, 0, 1 - place / 256, *box] for place, box in enumerate(boxes)])
    truth = truth_of([[0, 0, *box, 0] for box in boxes])
    matches = match(found, truth, 1)
    assert [*matches.map50, *matches.map] == close(expected_map(found, truth, [0]))
    assert pooled([matches.record], [0], 1).map == close([77 / 101])
    assert matches.confidence[-1] == 1 - 129 / 256
    assert list(matches.boxes) == [130]


def test_a_miss_is_zero_and_a_box_at_the_threshold_counts():
    found = found_of([[0, 0, 0.7, 0, 0, 10, 8], [1, 0, 0.69, 0, 0, 10, 10], [2, 0, 0.9, 0, 0, 10, 10]])
    matches = match(found, truth_of([[frame, 0, 0, 0, 10, 10, 0] for frame in (0, 1)]), 4, np.float64(0.7))
    assert matches.confidence == pytest.approx([0.7, 0])
    assert matches.iou == close([0.8, np.nan])
    assert matches.map50 == close([1, 0, np.nan, np.nan])
    assert list(matches.boxes) == [1, 0, 1, 0]


def test_wrong_arguments_are_refused():
    found, truth = found_of([[2, 0, 0.9, 0, 0, 1, 1]]), truth_of([])
    with pytest.raises(InvalidError, match="threshold 25"):
        match(found, truth, 3, threshold=25)
    with pytest.raises(ValueError, match="numbered from 0 to 1"):
        match(found, truth, 2)
    with pytest.raises(ValueError, match="each of the 3 frames"):
        pooled([match(found, truth, 3).record], [0, 0], 1)
