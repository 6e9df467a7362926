import shutil

import cv2
import numpy as np
import pytest

from benchmarks import peers
from labd.core.errors import InvalidError
from labd.detectors import libraries
from labd.worker.scoring import score
from tests.detectors.reference import FLOOR, assert_same_boxes, identify, predict, scorings_of, task_for


def classic_in_onnx_runtime(model, files, iou=0.45, classes=range(80)):
    """The steps of YOLOv5's `detect.py`, from other libraries' parts."""
    with libraries.building():
        import onnxruntime
        import torch
        from torchvision.ops import box_convert, nms
        from ultralytics.data.augment import LetterBox

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for file in files:
        pixels = cv2.imread(file)
        blob = cv2.dnn.blobFromImage(LetterBox((640, 640))(image=pixels), 1 / 255, swapRB=True)
        rows = torch.from_numpy(session.run(None, {"images": blob})[0][0])
        scores, labels = (rows[:, 5:] * rows[:, 4:5]).max(1)
        boxes = torch.column_stack([box_convert(rows[:, :4], "cxcywh", "xyxy"), scores, labels])
        boxes = boxes[(scores > FLOOR) & torch.isin(labels, torch.tensor(classes))]
        boxes = boxes[nms(boxes[:, :4] + 7680 * boxes[:, 5:], boxes[:, 4], iou)].numpy()
        frame = np.array(pixels.shape[1::-1] * 2)
        boxes[:, :4] = ((boxes[:, :4] - 320) * frame.max() / 640 + frame / 2).clip(0, frame)
        yield boxes


@pytest.fixture
def yolov5n(shared_data, folders):
    shutil.copyfile(shared_data / "models/yolov5n.torchscript", folders.models / "yolov5n.torchscript")
    return shutil.copyfile(shared_data / "models/yolov5n.onnx", folders.models / "yolov5n.onnx")


def edit_metadata(file, **metadata):
    import onnx

    model = onnx.load(file)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, file)


@pytest.mark.parametrize("name", ["yolov5n.onnx", "yolov5n.torchscript"])
def test_classic_yolov5_matches_its_onnx_file_under_onnx_runtime(yolov5n, folders, photos, frames, name):
    identity, files = identify(name, folders), photos + frames[:2]
    scored = score(task_for(identity, folders, files))
    assert_same_boxes(scored.scorings, list(classic_in_onnx_runtime(yolov5n, files)))
    assert (identity.family, identity.labels[41]) == ("yolov5", "cup")
    assert scored.runtime.startswith("openvino") or " cuda " in scored.runtime


def test_classic_yolov5_honours_classes_and_overlap(yolov5n, folders, photos):
    scorings = scorings_of("yolov5n.onnx", folders, photos[:3], size=640, classes=("bowl", "giraffe"), nms_iou=0.8)
    assert_same_boxes(scorings, list(classic_in_onnx_runtime(yolov5n, photos[:3], 0.8, [23, 45])))


@pytest.mark.parametrize("name", ["yolov5n.onnx", "yolov5n.torchscript"])
def test_another_size_is_refused_for_an_export_of_a_fixed_one(yolov5n, folders, name):
    with pytest.raises(InvalidError, match=r"exported for 640 × 640 alone.*again at 320"):
        identify(name, folders, size=320)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"format": "onnx", "simplify": False}, None),
        ({"format": "onnx", "simplify": False, "dynamic": True}, None),
        ({"format": "onnx", "simplify": False, "dynamic": True}, 256),
        ({"format": "torchscript"}, None),
    ],
)
def test_an_ultralytics_export_matches_predict_on_that_file(yolo11n, kept, folders, photos, options, size):
    export = peers.exported(yolo11n, kept, imgsz=(256, 320), **options)
    expected = predict(export, photos[:6], **({"imgsz": size} if size else {}))
    shutil.copyfile(export, folders.models / export.name)
    scored = score(task_for(identify(export.name, folders, size=size), folders, photos[:6]))
    assert_same_boxes(scored.scorings, expected)
    assert scored.runtime.startswith("openvino") or " cuda " in scored.runtime


def test_an_old_export_without_names_takes_them_from_a_file(yolov5n, folders):
    edit_metadata(yolov5n)
    with pytest.raises(InvalidError, match=r"list them, one to a line, in .*yolov5n\.names"):
        identify("yolov5n.onnx", folders)
    yolov5n.with_suffix(".names").write_text("\n".join(f"part {index}" for index in range(80)))
    assert identify("yolov5n.onnx", folders).labels[79] == "part 79"


@pytest.mark.parametrize(
    ("metadata", "reason"),
    [
        ({"task": "segment"}, "another kind: segment"),
        ({"task": "detect", "head": "RTDETRDecoder"}, "another kind"),
        ({"task": "detect", "args": "{'nms': True}"}, "its own NMS"),
        ({"names": str(list(range(48)))}, "is not that of a YOLO detector"),  # As with 32 columns for masks.
    ],
)
def test_an_export_whose_output_means_something_else_is_refused(yolov5n, folders, metadata, reason):
    edit_metadata(yolov5n, **metadata)
    with pytest.raises(InvalidError, match=reason):
        identify("yolov5n.onnx", folders)


@pytest.mark.parametrize("name", ["yolov5n.onnx", "yolov5n.torchscript"])
def test_a_truncated_export_is_refused(yolov5n, folders, name):
    (folders.models / name).write_bytes((folders.models / name).read_bytes()[:100_000])
    with pytest.raises(InvalidError, match=f'"{name}" cannot be used'):
        identify(name, folders)
