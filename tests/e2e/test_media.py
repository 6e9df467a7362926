"""A user's own files, and the scoring lane."""

import os
import shutil
import sqlite3
from contextlib import closing

import psutil
import pytest

from labd.client import LabdError
from labd.core.places import file_path
from tests.lab import serve_no_devices, soon, until


@pytest.fixture(scope="module")
def desk(tmp_path_factory, shared_data, kept):
    folder = tmp_path_factory.mktemp("desk")
    (folder / "data/models").mkdir(parents=True)
    shutil.copyfile(shared_data / "models/yolo11n.pt", folder / "data/models/yolo11n.pt")
    with serve_no_devices(folder, {"simulated": True, "speed": 20}, LABD_CACHE=kept / "detectors") as served:
        yield served


@pytest.fixture
def photos(shared_data):
    """Two batches, and one more."""
    return sorted((shared_data / "coco/images").glob("*.jpg"))[:17]


def worker_of(served):
    [worker] = psutil.Process(served.process.pid).children()
    return worker


def half_scored(served, files):
    """A run, and its worker, suspended in the middle of a batch. A pipe for a last picture keeps it from finishing."""
    run = served.finish({"kind": "media", "files": files})
    path = file_path(served.folder / "data/files", served.lab.frames(run=run).sha256.iloc[-1])
    aside = path.rename(served.folder / "aside")
    os.mkfifo(path)
    run.rescore("yolo11n")
    until(lambda: run.refresh().progress.scorings_done)
    (worker := worker_of(served)).suspend()
    until(lambda: worker.status() == psutil.STATUS_STOPPED)
    aside.replace(path)
    return run, worker


def test_weights_that_change_after_a_plan_is_accepted_are_never_used(desk, photos):
    """The first, since a worker that has loaded the right weights would go on with them."""
    run = desk.lab.submit({"kind": "media", "files": photos[:2], "detectors": "yolo11n", "start_at": soon(3600)})
    weights = desk.folder / "data/models/yolo11n.pt"
    weights.write_bytes((original := weights.read_bytes()) + b"\0")
    try:
        with closing(sqlite3.connect(desk.folder / "data/labd.db", timeout=60)) as db, db:
            db.execute("UPDATE runs SET not_before = NULL")
        assert "changed" in desk.finish(run, "incomplete").message
    finally:
        weights.write_bytes(original)
    assert desk.finish(run.rescore("yolo11n")).progress.scorings_done == 2


def test_files_are_uploaded_scored_and_an_unreadable_one_is_named(desk, photos, tmp_path):
    (tmp_path / "photos").mkdir()
    shutil.copyfile(photos[1], tmp_path / "photos/giraffe é.jpg")
    shutil.copyfile(photos[3], tmp_path / "photos/zebra.JPG")
    (tmp_path / "broken.jpg").write_bytes(photos[0].read_bytes()[:3000])
    (tmp_path / "plan.yaml").write_text("kind: media\nfiles: [broken.jpg, photos]\ndetectors: [yolo11n.pt]\n")
    done = desk.cli("run", tmp_path / "plan.yaml", "--wait")
    assert done.returncode == 1
    assert "incomplete" in done.stdout
    assert "broken.jpg: the JPEG file is truncated" in done.stdout
    found = desk.lab.detections(run=desk.lab.runs()[0].id)
    best = found.loc[found.groupby("file").confidence.idxmax()]
    assert dict(zip(best.file, best.label, strict=True)) == {"giraffe é.jpg": "giraffe", "zebra.JPG": "zebra"}
    assert not found.simulated.any()
    assert found.confidence.min() >= 0.01
    assert desk.http.get(f"/v1/frames/{best.frame.iloc[1]}/image").headers["content-type"] == "image/jpeg"


def test_label_notes_reach_the_user_and_an_unknown_class_is_refused(desk, photos, tmp_path):
    labels = tmp_path / "labels"
    labels.mkdir()
    (labels / f"{photos[0].stem}.txt").write_text("0 0.5 0.5 0.2 0.2\n" * 2)
    (labels / "classes.txt").write_text("cups")
    media_plan = {"kind": "media", "files": photos[:2], "truth": labels, "detectors": "yolo11n"}
    digital_plan = {"kind": "digital", "image": photos[0], "truth": labels, "sweep": {}, "detectors": "yolo11n"}
    for plan in (media_plan, digital_plan):
        with pytest.raises(LabdError, match='"cups": did you mean "cup"'):
            desk.lab.dry_run(plan)
    (labels / "classes.txt").write_text("cup")
    background_note, duplicate_note = desk.lab.dry_run(media_plan).notes
    assert "backgrounds" in background_note
    assert "duplicate" in duplicate_note
    assert desk.lab.dry_run(digital_plan).notes == [duplicate_note]
    run = desk.finish(media_plan)
    assert [event.message for event in run.events() if event.kind == "note"] == [background_note, duplicate_note]
    assert list(desk.lab.objects(run=run).label) == ["cup"]
    assert list(desk.lab.table("frame_metrics", run=run).labelled) == [True, True]
    frame = desk.lab.frames(run=run).frame[0]
    assert desk.lab.scenes.import_labels("desk", labels, frame=frame).notes == [duplicate_note]


def test_an_image_does_not_take_the_labels_or_factors_of_a_namesake_outside_the_plan(desk, photos, tmp_path):
    for split in ("train", "val"):
        (tmp_path / "images" / split).mkdir(parents=True)
        shutil.copyfile(photos[0], tmp_path / "images" / split / "1.jpg")
    (tmp_path / "labels/train").mkdir(parents=True)
    (tmp_path / "labels/train/1.txt").write_text("0 0.5 0.5 0.2 0.2\n" * 2)
    (tmp_path / "labels/classes.txt").write_text("cup")
    (tmp_path / "sheet.csv").write_text("file,lux\ntrain/1.jpg,5")
    plan = tmp_path / "plan.yaml"
    plan.write_text("{kind: media, files: images/train, truth: labels, factors: sheet.csv}")
    assert "duplicate another exactly" in desk.cli("run", plan).stdout
    desk.finish(desk.lab.run(desk.lab.runs()[0].id))
    for field in ("truth: labels", "factors: sheet.csv"):
        plan.write_text(f"{{kind: media, files: images/val, {field}}}")
        with pytest.raises(LabdError, match=r'"images/val/1.jpg" .*train/1.* is for another image'):
            desk.lab.dry_run(plan)


def test_a_killed_worker_stalls_the_run_and_loses_nothing(desk, photos):
    run, worker = half_scored(desk, photos)
    try:
        with pytest.raises(LabdError, match="would look like a miss"):
            desk.lab.detections(run=run)
        assert worker.nice() > psutil.Process(desk.process.pid).nice()
    finally:
        worker.kill()
    desk.finish(run)
    assert "stalled" in [event.kind for event in run.events()]
    again = desk.finish({"kind": "media", "files": photos, "detectors": "yolo11n"})
    first, second = (desk.lab.detections(run=each, columns=["file", "label", "confidence"]) for each in (run, again))
    assert first.equals(second)


def test_a_frame_that_cannot_be_scored_leaves_its_run_incomplete_until_a_rescore(desk, photos):
    run = desk.finish({"kind": "media", "files": photos[:2]})
    path = file_path(desk.folder / "data/files", desk.lab.frames(run=run).sha256[0])
    whole = path.read_bytes()
    path.write_bytes(whole[:3000])
    try:
        message = desk.finish(run.rescore("yolo11n"), "incomplete").message
    finally:
        path.write_bytes(whole)
    assert "1 failed, the first with: the JPEG file is truncated" in message
    assert desk.finish(run.rescore("yolo11n")).progress.scorings_done == 2


def test_a_run_that_is_deleted_while_it_is_being_scored_raises_no_alarm(desk, photos):
    run, worker = half_scored(desk, photos)
    try:
        run.cancel().delete()
    finally:
        worker.resume()
    desk.finish({"kind": "media", "files": photos[:1], "detectors": "yolo11n"})
    assert f"there is no run {run.id}" not in desk.log()
