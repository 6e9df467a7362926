import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.core.classes import spell
from labd.core.scoring import Source
from labd.detectors import libraries
from labd.detectors.cache import kept_folder
from labd.detectors.conversion import converted
from labd.detectors.letterbox import Letterbox
from labd.detectors.loaded import in_torch
from labd.detectors.nms import suppress
from labd.detectors.pipeline import score_files

pytestmark = pytest.mark.usefixtures("cache")


@given(st.integers(0, 10**6), st.integers(0, 700), st.sampled_from([0.1, 0.7]), st.sampled_from([5, 300]))
def test_suppression_equals_torchvisions(seed, count, iou, max_boxes):
    with libraries.building():
        import torch
        from torchvision.ops import batched_nms

    random = np.random.default_rng(seed)
    corner, size = random.integers(0, 40, (count, 2)), random.integers(0, 80, (count, 2))
    boxes = np.column_stack([corner, corner + size, random.permutation(count) / 700, random.integers(0, 3, count)])
    boxes = torch.from_numpy(boxes).float()
    # A hair over the threshold, so that no ratio of these whole-pixel areas ties with it.
    kept = batched_nms(boxes[:, :4], boxes[:, 4], boxes[:, 5], iou + 1e-6)[:max_boxes]
    np.testing.assert_array_equal(suppress(boxes.numpy(), iou + 1e-6, max_boxes), boxes[kept].numpy())


@given(st.integers(1, 1500), st.integers(1, 1500), st.sampled_from([(640, 640), (384, 640)]), st.sampled_from([32, 64]))
def test_the_letterbox_equals_ultralytics_both_ways(height, width, limit, stride):
    with libraries.building():
        from ultralytics.data.augment import LetterBox
        from ultralytics.utils.ops import scale_boxes

    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    ours, theirs = Letterbox((height, width), limit, stride), LetterBox(limit, auto=True, stride=stride)(image=pixels)
    assert np.array_equal(ours.apply(pixels), theirs)
    boxes = np.array([[-5, 14, 17, 700, 0.5, 3], [20, 16, 300, 200, 0.4, 1]], np.float32)
    expected = scale_boxes(theirs.shape[:2], boxes[:, :4].copy(), (height, width))
    np.testing.assert_allclose(ours.undo(boxes), np.hstack([expected, boxes[:, 4:]]), atol=1e-3)


def test_darknets_names_become_cocos(shared_data):
    with libraries.building():
        from ultralytics.utils import ROOT, YAML

    darknet = (shared_data / "models/coco.names").read_text().splitlines()
    assert spell(darknet) == tuple(YAML.load(ROOT / "cfg/datasets/coco.yaml")["names"].values())


def test_classes_that_share_a_name_stay_apart():
    assert spell(["N/A", "My Part", "N/A"]) == ("N/A (0)", "My Part", "N/A (2)")


def test_a_cached_folder_is_filled_once_and_never_seen_half_full(tmp_path):
    folder, fills, together = tmp_path / "entry", [], threading.Barrier(4)
    with pytest.raises(ZeroDivisionError):
        kept_folder(folder, lambda draft: (draft / "half").write_text("a") / 0)

    def fill(draft):
        fills.append(folder.exists())
        (draft / "whole").write_text("b")

    def ask(_):
        together.wait()
        return [file.name for file in kept_folder(folder, fill).iterdir()]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(ask, range(4))) == [["whole"]] * 4
    assert fills == [False]


class Toy:
    """A detector whose network is one function of the pixels."""

    def __init__(self, function):
        self.function = function

    def network(self):
        import torch

        function = self.function

        class Network(torch.nn.Module):
            def forward(self, pixels):
                return (function(pixels.float()),)

        return Network()

    def prepare(self, pixels):
        return [pixels]


def test_a_network_whose_trace_freezes_a_size_is_not_given_to_openvino(tmp_path, caplog):
    assert converted(Toy(lambda pixels: pixels / pixels.shape[1]), tmp_path / "free") is not None
    assert converted(Toy(lambda pixels: pixels / int(pixels.shape[1])), tmp_path / "frozen") is None
    assert "torch runs it" in caplog.text


def test_nan_is_an_error_and_not_an_empty_frame(frames):
    toy = Toy(lambda pixels: (pixels - 100).sqrt())
    assert "NaN" in score_files(toy, in_torch(toy, "cpu"), [Source(frames[0])])[0].error
