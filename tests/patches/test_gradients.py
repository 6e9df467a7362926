"""The networks that training differentiates must be the ones that scoring runs."""

import shutil

import cv2
import numpy as np
import pytest
import torch

from benchmarks import peers
from labd.core.errors import InvalidError
from labd.core.scoring import Folders, Identity
from labd.detectors import families, libraries, loaded
from labd.detectors.gradients import Differentiable
from labd.detectors.pipeline import score_files
from labd.imaging.reading import read_rgb
from labd.imaging.tensors import to_tensor
from labd.worker.patches import prove
from tests.detectors.reference import identify, task_for, unpack
from tests.detectors.repositories import REVISION, save_small_detr
from tests.detectors.test_yolo import untrained


def assert_as_scored(identity, folders, photo, tmp_path, atol=0.05):
    """On a picture that needs no resizing, the best box that scoring finds is among the anchors."""
    (height, width), file = identity.settings["input_size"] or (96, 160), tmp_path / "input.png"
    cv2.imwrite(file, cv2.resize(cv2.imread(photo), (width, height), interpolation=cv2.INTER_AREA))
    detector = families.of(identity).detector(identity, folders)
    [scoring] = score_files(detector, loaded.in_torch(detector, "cpu"), task_for(identity, folders, [file]).files)
    *box, confidence, label = unpack(scoring)[0]
    labels = [identity.labels[int(label) - 1], identity.labels[int(label)]]
    with libraries.building():
        network = Differentiable(identity, folders, labels, "cpu")
    image = to_tensor(read_rgb(file))[None].requires_grad_()
    anchors, scores = network.forward(image)
    near = (anchors[0].clamp(min=0).minimum(torch.tensor([width, height] * 2)) - torch.tensor(box)).abs().amax(1) < 8
    assert scores[0, near, 1].max().item() == pytest.approx(confidence, abs=atol)
    assert torch.autograd.grad(scores[0, near, 1].max(), image)[0].abs().sum() > 0


@pytest.mark.parametrize(("model", "size"), [("yolo11n", 256), ("yolov4-tiny", 256), ("yolov5n.torchscript", None)])
def test_a_yolo_gives_scorings_confidences_and_a_gradient(weights, portrait, tmp_path, model, size):
    assert_as_scored(identify(model, weights, size=size), weights, portrait, tmp_path)


def test_an_ultralytics_export_does_too(weights, kept, portrait, tmp_path):
    export = peers.exported(weights.models / "yolo11n.pt", kept, imgsz=(256, 320), format="torchscript")
    shutil.copyfile(export, weights.models / export.name)
    assert_as_scored(identify(export.name, weights), weights, portrait, tmp_path, atol=1e-4)


def test_a_hub_model_does_too(weights, portrait, tmp_path):
    folders = Folders(tmp_path, tmp_path / "cache")
    save_small_detr(folders.cache / "huggingface/lab/small" / REVISION)
    assert_as_scored(identify("hf:lab/small", folders), folders, portrait, tmp_path, atol=0.01)


def test_a_head_without_nms_gives_corners_round_its_anchors(weights):
    untrained("yolo26n", weights.models / "free.pt", lambda model: setattr(model, "end2end", True) or model.fuse())
    identity = identify("free.pt", weights, size=64)
    assert not identity.settings["nms"]
    with libraries.building():
        network = Differentiable(identity, weights, identity.labels[:3], "cpu")
    anchors, scores = network.forward(torch.full((1, 3, 64, 64), 0.5, requires_grad=True))
    assert scores.requires_grad and scores.shape == (1, 8 * 8 + 4 * 4 + 2 * 2, 3)
    # Untrained, a box reaches two cells each way from the middle of its own.
    assert anchors[0, 0].numpy() == pytest.approx(np.array([4 - 16, 4 - 16, 4 + 16, 4 + 16]), abs=0.5)


@pytest.mark.parametrize(
    ("model", "scaled", "padded"),
    [("yolo11n", (360, 640), (384, 640)), ("yolov4-tiny", (416, 416), (416, 416))],
)
def test_training_knows_how_each_family_resizes_a_frame(weights, model, scaled, padded):
    with libraries.building():
        assert Differentiable(identify(model, weights), weights, ["cup"], "cpu").sizes((720, 1280)) == (scaled, padded)


def test_a_labs_own_family_is_refused_with_the_reason(weights):
    own = Identity(model="glare:x", family="glare", weights_sha256="", settings={}, labels=("glare",))
    with pytest.raises(InvalidError, match="gives no gradients: only its own package"):
        prove(own, weights)
