"""Scenes, label files and video, through to the tables that come from them."""

import contextlib
import io
import shutil

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from labd.client import LabdError
from tests.lab import serve_bench

PLAN = {"sweep": {"level": [0, 60]}, "frames": 3, "cameras": "lifecam", "detectors": "yolo11n", "seed": 1}


@pytest.fixture(scope="module")
def bench(tmp_path_factory, shared_data, kept):
    environment = {"LABD_MODELS": shared_data / "models", "LABD_CACHE": kept / "detectors"}
    with serve_bench(tmp_path_factory.mktemp("scenes") / "bench", environment, speed=10, small=False) as served:
        made = served.cli("scene", "detect", "desk", "--ignore", "diningtable")
        assert "Scene desk@1, ignoring dining table" in made.stdout, made.stderr
        yield served


def test_a_scene_gives_objects_and_an_edit_changes_no_old_run_until_it_is_attached(bench, tmp_path):
    lab = bench.lab
    run = bench.finish(PLAN | {"scene": "desk", "repeats": 2})
    objects, lit = lab.objects(run=run), lab.summaries(run=run, level=60).set_index("object")
    assert {"person", "cat", "cup"} <= set(lit.index)
    assert len(objects) == 12 * len(lit)
    cat = objects[(objects.level == 60) & (objects.object == "cat")]
    assert cat.confidence.tolist() == lab.classes(run=run, level=60, label="cat").confidence.tolist()
    assert lit.loc["cat", ["mean", "std", "units"]].tolist() == pytest.approx(
        [cat.confidence.mean(), cat.confidence.std(), 2]
    )
    assert lit.loc["cat", "ci_low"] < lit.loc["cat", "mean"] < lit.loc["cat", "ci_high"]
    assert (lit.map50 == 1).all()
    assert (lab.objects(run=run, threshold=0.99).confidence == 0).all()
    assert (lab.frame_metrics(run=run, threshold=0.99).map50 == 0).all()
    with pytest.raises(LabdError, match=r"under 0\.01"):
        lab.objects(run=run, threshold=0.001)

    (tmp_path / "desk.yaml").write_text(bench.cli("scene", "show", "desk").stdout.replace("name: cat", "name: tom"))
    assert "desk@2" in bench.cli("scene", "save", "desk", tmp_path / "desk.yaml").stdout
    assert lab.objects(run=run).equals(objects)
    assert bench.cli("scene", "attach", "desk", run.id).returncode == 0
    assert set(lab.summaries(run=run, object="tom").scene) == {"desk@2"}

    for extra, words in [
        ({"scene": "dsk"}, 'mean "desk"'),
        ({"scene": "desk", "manual": {"target": "cupp"}}, 'mean "cup"'),
    ]:
        with pytest.raises(LabdError, match=words):
            lab.submit(PLAN | extra)
    lab.scenes.save("odd", {"cameras": {"lifecam": {"objects": [{"class": "cupp", "box": [1, 1, 50, 50]}]}}})
    with pytest.raises(LabdError, match='knows "cupp"'):
        lab.submit(PLAN | {"scene": "odd"})


def test_boxes_follow_a_nudged_camera_and_a_moved_object(bench):
    for fault in ("camera_nudged", "camera_nudged", "object_moved"):
        bench.bench.control.fire(fault)
    run = bench.finish(PLAN | {"scene": "desk@1", "sweep": {}})
    before = bench.lab.frames(run=1, camera="lifecam").frame[0]
    drawn = {each.name: each.box for each in bench.lab.scenes.get("desk@1").content.cameras["lifecam"].objects}

    def content(frame, x, y):
        pixels = cv2.imdecode(np.frombuffer(bench.lab.image_bytes(frame), np.uint8), cv2.IMREAD_GRAYSCALE)
        return cv2.getRectSubPix(cv2.blur(pixels, (3, 3)), (120, 120), (x + 60, y + 60)).ravel()

    def likeness():
        """Between what each box holds now, and what it held when it was drawn."""
        boxes = bench.lab.objects(run=run, object=["cat", "cup"]).drop_duplicates("object").itertuples()
        return [
            np.corrcoef(content(box.frame, box.x1, box.y1), content(before, *drawn[box.object][:2]))[0, 1]
            for box in boxes
        ]

    assert min(likeness()) > 0.95
    assert bench.lab.scenes.get("desk").version + 1 == bench.lab.scenes.register("desk", run.id).version
    bench.finish(run.attach("desk@1", as_drawn=True))
    assert min(likeness()) < 0.9


def test_the_same_boxes_in_five_formats_import_to_the_same_scene(bench, shared_data):
    folder = shared_data / "userfiles/same_boxes_five_formats"
    run = bench.finish({"kind": "media", "files": folder / "images/2007_000170.jpg"})
    frame, found = bench.lab.frames(run=run).frame.item(), []
    for form in ("coco_format_v1", "cvat_format", "labelme_format", "pascalvoc_format", "yolo_format"):
        scene = bench.lab.scenes.import_labels(form, folder / "gts" / form, frame=frame, image="2007_000170.jpg")
        objects = sorted(scene.content.cameras["file"].objects, key=lambda each: (each.label, each.box))
        # Only the VOC file says that one bottle is difficult.
        assert [each.name for each in objects if each.crowd] == ["bottle-crowd"] * (form == "pascalvoc_format")
        found.append([(each.label, each.box) for each in objects])
    assert len(found[0]) > 3
    for other in found[1:]:
        assert other == [(label, pytest.approx(box, abs=1)) for label, box in found[0]]


def test_a_folder_with_labels_and_factors_gives_pycocotools_map(bench, shared_data, tmp_path):
    photos = sorted((shared_data / "coco/images").glob("*.jpg"))[:12]
    (tmp_path / "photos").mkdir()
    for photo in photos:
        shutil.copyfile(photo, tmp_path / "photos" / photo.name)
    (tmp_path / "sheet.csv").write_text(
        "File;Lux\n" + "".join(f"{p.name};{4 + n % 2},5\n" for n, p in enumerate(photos))
    )
    truth = [shared_data / "coco/labels", shared_data / "models/coco.names"]
    plan = {"kind": "media", "files": tmp_path / "photos", "truth": truth, "factors": tmp_path / "sheet.csv"}
    run = bench.finish(plan | {"resize": 500, "ignore": "bowl", "detectors": "yolo11n"})
    frames, found = bench.lab.frames(run=run, lux=4.5), bench.lab.detections(run=run, lux=4.5, threshold=0.25)
    assert cv2.imdecode(np.frombuffer(bench.lab.image_bytes(frames.frame[0]), np.uint8), 1).shape[:2] == (
        frames.frame_height[0],
        500,
    )

    names, expected, boxes = truth[1].read_text().splitlines(), COCO(), []
    names = [{"diningtable": "dining table", "pottedplant": "potted plant"}.get(name, name) for name in names]
    for frame in frames.itertuples():
        for code, *box in np.loadtxt(truth[0] / frame.file.replace("jpg", "txt"), ndmin=2):
            x, y, width, height = np.multiply(box, [frame.frame_width, frame.frame_height] * 2)
            box = {"bbox": [x - width / 2, y - height / 2, width, height], "area": width * height, "iscrowd": 0}
            boxes.append({"id": len(boxes) + 1, "image_id": frame.frame, "category_id": int(code), **box})
    kinds = [{"id": code} for code, name in enumerate(names) if name != "bowl"]
    expected.dataset = {
        "info": {},
        "images": [{"id": each} for each in frames.frame],
        "annotations": boxes,
        "categories": kinds,
    }
    rows = [
        [r.frame, r.x1, r.y1, r.x2 - r.x1, r.y2 - r.y1, r.confidence, names.index(r.label)]
        for r in found.itertuples()
        if r.label in names
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        expected.createIndex()
        scores = COCOeval(expected, expected.loadRes(np.array(rows)), "bbox")
        scores.evaluate(), scores.accumulate(), scores.summarize()
    summary = bench.lab.summaries(run=run, lux=4.5)
    assert summary["object"].tolist() == summary.label.tolist()
    assert 0.3 < scores.stats[1] < 1
    assert summary.map_std.unique().item() == pytest.approx(bench.lab.frame_metrics(run=run, lux=4.5)["map"].std())
    assert (summary["map"].unique().item(), summary.map50.unique().item()) == pytest.approx(scores.stats[:2], abs=1e-6)


def test_a_video_is_one_trial_with_a_classs_confidence_against_time(bench, shared_data, tmp_path):
    source = cv2.VideoCapture(shared_data / "camouflage/one-by-one-person-detection.mp4")
    frames = [source.read()[1] for _ in range(200)][::5]  # An empty room, and then someone in it.
    writer = cv2.VideoWriter(tmp_path / "clip.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 4, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()
    run = bench.finish(
        {
            "kind": "media",
            "files": tmp_path / "clip.mp4",
            "detectors": "yolo11n",
            "classes": "person",
            "min_confidence": 0.2,
        }
    )
    best = bench.lab.classes(run=run)
    assert (best.trial.nunique(), best.time_s.tolist()) == (1, [n / 4 for n in range(40)])
    assert best.confidence[0] == 0
    assert best.confidence.max() > 0.8
    shown = cv2.imdecode(np.frombuffer(bench.lab.image_bytes(best.frame[20]), np.uint8), 1)
    assert np.argmin([np.abs(shown.astype(int) - frame).mean() for frame in frames]) == 20

    assert bench.cli("rescore", run.id, "yolo11n", "--input-size", 320, "--wait").returncode == 0
    assert bench.lab.classes(run=run, label="Person").groupby("detector").size().tolist() == [40, 40]
