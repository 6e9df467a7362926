import hashlib
import json
import shutil

import cv2
import numpy as np
import pytest

from labd.core.errors import InvalidError, LabdError, UnavailableError
from labd.core.scoring import DetectorRequest, Folders
from labd.worker.scoring import describe, score
from tests.detectors.reference import (
    DETR,
    FLOOR,
    assert_same_boxes,
    identify,
    scorings_of,
    task_for,
    transformers_boxes,
)
from tests.detectors.repositories import REVISION, save_small_detr


@pytest.fixture
def detr(folders):
    try:
        return describe(DetectorRequest(f"hf:{DETR}", FLOOR), folders)
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def small(tmp_path, cache):
    """The folders and the files of a repository that was downloaded earlier."""
    folders = Folders(tmp_path / "models", tmp_path / "cache")
    return folders, save_small_detr(folders.cache / "huggingface/lab/small" / REVISION)


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_detr_matches_transformers_on_a_frame_and_on_photos(detr, folders, frames, photos):
    files = [frames[0], photos[0], photos[3]]
    scored = score(task_for(detr, folders, files))
    assert_same_boxes(scored.scorings, transformers_boxes(folders.cache / "huggingface" / DETR / detr.revision, files))
    assert " cuda " in scored.runtime or scored.runtime.startswith("openvino")


def test_detr_is_pinned_to_a_commit_and_to_the_hash_of_its_weights(detr, folders):
    weights = folders.cache / "huggingface" / DETR / detr.revision / "model.safetensors"
    assert len(bytes.fromhex(detr.revision)) == 20
    assert detr.weights_sha256 == hashlib.sha256(weights.read_bytes()).hexdigest()


def test_detr_and_yolo_spell_every_coco_class_alike(detr, yolo11n, folders):
    assert set(describe(DetectorRequest("yolo11n", FLOOR), folders).labels) < set(detr.labels)
    assert (len(set(detr.labels)), detr.labels[0], detr.labels[47]) == (91, "N/A", "cup")


def test_a_picture_that_the_processor_cannot_resize_does_not_stop_the_rest(detr, folders, frames, tmp_path):
    cv2.imwrite(tmp_path / "line.png", np.zeros((1, 9000, 3), np.uint8))
    line, frame = score(task_for(detr, folders, [tmp_path / "line.png", frames[0]])).scorings
    assert "9000 × 1" in line.error
    assert frame.boxes


def test_the_processors_settings_are_part_of_the_identity(small):
    folders, repository = small
    identity = describe(DetectorRequest("hf:lab/small", FLOOR), folders)
    edit(repository / "preprocessor_config.json", image_mean=[0, 0, 0])
    with pytest.raises(LabdError, match="changed"):
        score(task_for(identity, folders, []))
    assert describe(DetectorRequest("hf:lab/small", FLOOR), folders).key != identity.key


def test_a_task_keeps_its_revision_when_a_newer_one_is_here(small, frames):
    folders, repository = small
    identity = describe(DetectorRequest("hf:lab/small", FLOOR), folders)
    newer = shutil.copytree(repository, repository.with_name("f" * 40))
    edit(newer / "preprocessor_config.json", image_mean=[9, 9, 9])
    newer.touch()
    assert describe(DetectorRequest("hf:lab/small", FLOOR), folders).revision == newer.name
    scored = score(task_for(identity, folders, frames[:1]))
    assert_same_boxes(scored.scorings, transformers_boxes(repository, frames[:1]))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"encoder_layers": 2}, "its weights lack"),
        ({"backbone_config": None, "backbone": "lab/other", "use_timm_backbone": False}, "another repository"),
        ({"backbone_config": {"model_type": "timm_backbone", "backbone": "hf-hub:lab/other"}}, "another repository"),
        ({"model_type": "custom", "auto_map": {"AutoConfig": "code.Config"}}, "Unrecognized model"),
    ],
)
def test_a_repository_that_is_not_a_whole_model_by_itself_is_refused(small, changes, reason):
    folders, repository = small
    edit(repository / "config.json", **changes)
    with pytest.raises(InvalidError, match=reason):
        describe(DetectorRequest("hf:lab/small", FLOOR), folders)


@pytest.mark.parametrize("name", ["hf:", "hf:detr", "hf:../..", "hf:a/b/c", "hf:/a/b", "hf:a/*"])
def test_a_malformed_name_is_refused_with_an_example(folders, name):
    with pytest.raises(InvalidError, match=f"hf:ORG/NAME; for example, hf:{DETR}"):
        describe(DetectorRequest(name, FLOOR), folders)


def test_size_limits_the_longer_side_and_classes_filter(small, frames, tmp_path):
    folders, repository = small
    smaller = shutil.copytree(repository, tmp_path / "smaller")
    edit(smaller / "preprocessor_config.json", size={"shortest_edge": 800, "longest_edge": 96})
    expected = transformers_boxes(smaller, frames[:1])
    labels = identify("hf:lab/small", folders).labels
    found = {labels[int(index)] for index in expected[0][:, 5]}
    assert_same_boxes(scorings_of("hf:lab/small", folders, frames[:1], size=96, classes=tuple(found)), expected)
    (other,) = scorings_of("hf:lab/small", folders, frames[:1], size=96, classes=tuple(set(labels) - found))
    assert (other.boxes, other.error) == (b"", None)


def test_an_overlap_is_refused_for_a_model_without_nms(folders):
    with pytest.raises(InvalidError, match="has no NMS; leave nms_iou out"):
        identify(f"hf:{DETR}", folders, nms_iou=0.5)
