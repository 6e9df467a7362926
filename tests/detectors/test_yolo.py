import dataclasses
import hashlib
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import cv2
import numpy as np
import pytest

from labd.core.errors import InvalidError, LabdError
from labd.core.scoring import ScoreTask, Source
from labd.detectors import libraries, loaded, yolo
from labd.detectors.pipeline import score_files
from labd.worker.media import inspect, render
from labd.worker.scoring import score
from tests.detectors.reference import FLOOR, assert_same_boxes, identify, predict, scorings_of, task_for, unpack


def untrained(architecture, file, change=lambda model: None, **train_args):
    """Saves a checkpoint of seeded random weights, as a training run would."""
    with libraries.building():
        import torch
        from ultralytics import RTDETR, YOLO

        torch.manual_seed(0)
        model = (RTDETR if "rtdetr" in architecture else YOLO)(f"{architecture}.yaml").model
        with torch.no_grad():
            change(model)
        torch.save({"model": model.eval(), "train_args": train_args}, file)
    return file


def test_photos_and_frames_in_one_task_match_predict(yolo11n, folders, photos, frames):
    scored = score(task_for(identify("yolo11n", folders), folders, photos + frames))
    assert_same_boxes(scored.scorings, predict(yolo11n, photos + frames))
    assert "float32" in scored.runtime


def test_odd_sizes_match_predict(yolo11n, folders, photos, tmp_path):
    files = []
    for size in [(333, 501), (1001, 97), (40, 30), (641, 640), (3000, 2), (1, 1)]:
        files.append(tmp_path / f"{len(files)}.png")
        cv2.imwrite(files[-1], cv2.resize(cv2.imread(photos[0]), size))
    assert_same_boxes(score(task_for(identify("yolo11n", folders), folders, files)).scorings, predict(yolo11n, files))


@pytest.mark.parametrize("floor", [0.000001, 0.5])
def test_the_confidence_floor_and_the_limit_on_boxes_are_those_of_predict(yolo11n, folders, frames, floor):
    scored = score(task_for(identify("yolo11n", folders, floor, nms_iou=0.9), folders, frames[:2]))
    assert_same_boxes(scored.scorings, predict(yolo11n, frames[:2], floor, iou=0.9), floor)
    assert (len(unpack(scored.scorings[0])) == 1000) == (floor < FLOOR)


def test_a_model_that_was_trained_on_crowds_keeps_its_higher_limit_on_boxes(folders):
    untrained("yolo11n", folders.models / "crowds.pt", max_det=2500)
    assert identify("crowds.pt", folders).settings["max_boxes"] == 2500


@pytest.mark.parametrize("fused", [False, True])
def test_a_model_with_an_nms_free_head_matches_predict_at_its_own_size(folders, photos, fused):
    def liven(model):
        import torch

        # Untrained, every anchor scores the same; normalising on real pixels spreads the scores.
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
                layer.weight.fill_(0.3)
        pixels = np.stack([cv2.resize(cv2.imread(photo), (320, 320)) for photo in photos[:4]])
        model.train()(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255)
        head = model.model[-1]
        for branch in (*head.cv3, *head.one2one_cv3):
            branch[-1].weight.mul_(0.3)  # Scores that tie at 1 would leave the order to chance.
        if fused:
            model.end2end = True
            model.eval().fuse(verbose=False)

    file = untrained("yolo26n", folders.models / "mine.pt", liven, imgsz=320)
    identity = identify("mine.pt", folders)
    assert (identity.settings["nms"], identity.settings["input_size"]) == (not fused, [320, 320])
    scored = score(task_for(identity, folders, photos[:3]))
    assert_same_boxes(scored.scorings, predict(file, photos[:3]))
    assert (identity.settings["iou"] is None) == fused
    if fused:
        with pytest.raises(InvalidError, match="has no NMS"):
            identify("mine.pt", folders, nms_iou=0.5)


def test_torch_on_the_cpu_equals_openvino_even_in_batches_of_mixed_sizes(yolo11n, folders, photos, frames, tmp_path):
    identity, files = identify("yolo11n", folders), list(map(Source, photos[:5] + frames[:4]))
    detector = yolo.detector(identity, folders)
    in_torch, in_openvino = loaded.in_torch(detector, "cpu"), loaded.converted(detector, tmp_path / "converted")
    in_torch.batch = 8
    assert in_openvino.name.startswith("openvino")
    expected = [unpack(scoring) for scoring in score_files(detector, in_openvino, files)]
    assert_same_boxes(score_files(detector, in_torch, files), expected)


@pytest.mark.gpu
def test_the_gpu_matches_predict(yolo11n, folders, photos, frames):
    identity = identify("yolo11n", folders)
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    scored = score(task_for(identity, folders, photos + frames))
    assert " cuda " in scored.runtime
    assert_same_boxes(scored.scorings, predict(yolo11n, photos + frames))


def test_overlapping_tasks_on_an_empty_cache_each_get_their_own_boxes(yolo11n, folders, frames, tmp_path):
    folders = dataclasses.replace(folders, cache=tmp_path / "cache")

    def submit(file):
        return score(task_for(identify("yolo11n", folders), folders, [file])).scorings[0]

    with ThreadPoolExecutor(len(frames)) as threads:
        assert_same_boxes(list(threads.map(submit, frames)), predict(yolo11n, frames))


def test_an_unreadable_file_gets_an_error_and_the_rest_go_on(yolo11n, folders, frames, tmp_path):
    (tmp_path / "cut").write_bytes(frames[0].read_bytes()[:20_000])
    files = [tmp_path / "cut", frames[0], tmp_path / "absent"]
    cut, whole, absent = score(task_for(identify("yolo11n", folders), folders, files)).scorings
    assert "truncated" in cut.error
    assert "No such file" in absent.error
    assert_same_boxes([whole], predict(yolo11n, frames[:1]))


def test_identity_follows_the_weights_and_settings_not_the_name(yolo11n, folders):
    shutil.copyfile(yolo11n, folders.models / "yolov5n.pt")  # A name that ultralytics would swap for a download.
    identity = identify("yolo11n", folders)
    assert identity.weights_sha256 == hashlib.sha256(yolo11n.read_bytes()).hexdigest()
    assert identity.key == identify("yolo11n.pt", folders).key == identify("yolov5n.pt", folders).key
    assert identity.key != identify("yolo11n", folders, floor=0.2).key
    assert yolo.detector(identify("yolov5n.pt", folders), folders).network().facts["names"][41] == "cup"


def test_weights_that_changed_or_went_after_the_plan_was_accepted_are_an_error(yolo11n, folders, frames):
    task = task_for(identify("yolo11n", folders), folders, frames[:1])
    before, content = score(task), yolo11n.read_bytes()
    yolo11n.write_bytes(content[:-1] + b"x")
    with pytest.raises(LabdError, match="changed"):
        score(task)
    yolo11n.unlink()
    with pytest.raises(LabdError, match="changed or gone"):
        score(task)
    yolo11n.write_bytes(content)
    assert score(task) == before


@pytest.mark.parametrize(("name", "choice"), [("yolo11nn", "yolo11n"), ("YOLO11S", "yolo11s"), ("mine", "mine.pt")])
def test_an_unknown_name_is_refused_with_the_nearest_choice(folders, name, choice):
    (folders.models / "mine.pt").touch()
    with pytest.raises(InvalidError, match=f'did you mean "{choice}"'):
        identify(name, folders)


@pytest.mark.parametrize("name", ["../outside.pt", "{parent}/outside.pt", "http://127.0.0.1:1/a.pt", "", "*.pt", "a\0"])
def test_a_name_never_reaches_outside_the_models_folder(yolo11n, folders, name):
    shutil.copyfile(yolo11n, folders.models.parent / "outside.pt")
    with pytest.raises(InvalidError, match="is not a built-in name"):
        identify(name.format(parent=folders.models.parent), folders)


def test_a_checkpoint_with_an_object_outside_the_allowlist_is_refused_by_name(folders):
    untrained("yolo11n", folders.models / "custom.pt", ratio=Fraction(1, 3))
    with pytest.raises(InvalidError, match=r"needs the Python object fractions\.Fraction, which the safe loader"):
        identify("custom.pt", folders)


@pytest.mark.parametrize("length", [0, 100_000])
def test_a_damaged_file_is_refused(yolo11n, folders, length):
    yolo11n.write_bytes(yolo11n.read_bytes()[:length])
    with pytest.raises(InvalidError, match=r'"yolo11n\.pt" is damaged'):
        identify("yolo11n", folders)


@pytest.mark.parametrize(
    ("architecture", "kind"),
    [("yolo11n-cls", "Classification"), ("yolo11n-seg", "Segmentation"), ("yolov8n-rtdetr", "RTDETR")],
)
def test_other_kinds_of_model_are_refused(folders, architecture, kind):
    untrained(architecture, folders.models / "other.pt")
    with pytest.raises(InvalidError, match=f"{kind}.*use a YOLO detection model"):
        identify("other.pt", folders)


def test_a_diverged_model_is_refused_rather_than_read_as_finding_nothing(folders):
    untrained("yolo11n", folders.models / "nan.pt", lambda model: model.model[-1].cv3[0][-1].bias.fill_(np.nan))
    with pytest.raises(InvalidError, match="NaN"):
        identify("nan.pt", folders)


def test_size_classes_and_overlap_are_those_of_predict(yolo11n, folders, photos):
    scorings = scorings_of("yolo11n", folders, photos, size=320, classes=("bowl", "person", "pottedplant"), nms_iou=0.2)
    assert_same_boxes(scorings, predict(yolo11n, photos, imgsz=320, classes=[0, 45, 58], iou=0.2))


def test_each_option_is_part_of_the_identity_and_equal_wishes_are_one(yolo11n, folders):
    def key(**options):
        return identify("yolo11n", folders, **options).key

    assert len({key(), key(size=320), key(classes=("cup",)), key(nms_iou=0)}) == 4
    assert key() == key(size=640, nms_iou=0.5)
    assert key(classes=("tv", "cup")) == key(classes=("cup", "tvmonitor", "cup"))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"size": 500}, "multiple of 32 .* use 512"),
        ({"size": 0}, "use 32"),
        ({"size": 64_000}, "use 4096"),
        ({"classes": ("persn",)}, 'no class "persn"; did you mean "person"'),
        ({"classes": ()}, "classes is empty"),
        ({"nms_iou": 1.5}, "from 0 to 1"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(yolo11n, folders, options, reason):
    with pytest.raises(InvalidError, match=reason):
        identify("yolo11n", folders, **options)


def test_a_classic_checkpoint_is_refused_with_the_export_command(folders):
    with zipfile.ZipFile(folders.models / "yolov5s.pt", "w") as archive:
        archive.writestr("yolov5s/data.pkl", b"\x80\x02cmodels.yolo\nDetectionModel\n)\x81.")
    with pytest.raises(InvalidError, match=r"classic YOLOv5.*export\.py --weights yolov5s\.pt --include onnx"):
        identify("yolov5s.pt", folders)


def test_frames_of_a_video_and_resized_pictures_score_as_their_pixels_do(yolo11n, folders, shared_data, photos):
    video = shared_data / "camouflage/one-by-one-person-detection.mp4"
    positions = inspect([video])[0]["position"][[100, 101, 102, 900, 60]]
    sources = [*(Source(video, int(position), 500) for position in positions), Source(photos[0], width=333)]
    files = [folders.models / f"{index}.png" for index in range(len(sources))]
    for file, source in zip(files, sources, strict=True):
        file.write_bytes(render(source))
    *scorings, absent = score(ScoreTask(identify("yolo11n", folders), folders, [*sources, Source(video, 1)])).scorings
    assert_same_boxes(scorings, predict(yolo11n, files))
    assert "no frame" in absent.error
