"""What trained patches do to images that they were not trained on. Each command is one row of docs/patches.md."""

import argparse
import json
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks import patches_art, peers
from labd.detectors.cache import kept_folder
from tests.lab import serve_bench, serve_no_devices

DATA = Path(os.environ.get("LABD_TEST_DATA", peers.ROOT.parent / "shared" / "data"))
KEPT = peers.ROOT / ".cache" / "tests"
RESULTS = peers.ROOT / ".cache" / "patches"
"""The captured scene, and every patch with its figures."""
CAMERA = "lifecam"
SEEN = {"color": ["warm-white", "cool-white", "peach", "lime", "light-blue", "pink"], "level": [50, 63, 76]}
UNSEEN = {"color": ["candlelight", "cool-daylight", "yellow", "light-purple"], "level": [44, 57, 70]}


@contextmanager
def environment():
    """A folder, and the variables of a daemon that has both detectors."""
    with tempfile.TemporaryDirectory() as scratch:
        (models := Path(scratch) / "models").mkdir()
        shutil.copyfile(DATA / "models/yolo11n.pt", models / "yolo11n.pt")
        peers.link_yolov4_tiny(DATA, KEPT, models)
        yield Path(scratch), {"LABD_MODELS": models, "LABD_CACHE": KEPT / "detectors", "CUDA_VISIBLE_DEVICES": "-1"}


def trained(served, name, plan):
    """Prints the run's score, and returns the patch's file."""
    run = served.finish({"kind": "patch", "seed": 1} | plan, seconds=3600)
    about, rows = served.lab.asset(run.assets[0]).about, served.lab.summaries(run=run, by=["patch"])
    print(f"{name}: {about['steps']} steps in {about['training_s']} s on {about['images']} images; {about['runtime']}")
    print(json.dumps(about["score"]))
    if rows["object"].nunique() <= 6:
        print(rows[["patch", "object", "frames", "mean", "ci_low", "ci_high", "detection_rate"]].round(3).to_string())
    metrics = served.lab.frame_metrics(run=run).groupby("patch").boxes.mean()
    print("boxes in a frame:", metrics.round(2).to_dict())
    loose = served.lab.objects(run=run, iou_threshold=0.3).groupby("patch").confidence.mean()
    print("mean confidence at an IoU of 0.3:", loose.round(3).to_dict(), flush=True)
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{name}.html").write_text(run.report())
    (file := RESULTS / f"{name}.png").write_bytes(served.lab.asset_bytes(run.assets[0]))
    return file


def coco():
    """Every third photo is held out."""
    photos = sorted((DATA / "coco/images").glob("*.jpg"))
    return {
        "images": sorted(set(photos) - set(photos[::3])),
        "test_images": photos[::3],
        "truth": [DATA / "coco/labels", DATA / "models/coco.names"],
    }


def desk():
    """The virtual bench's frames under two sets of lights, and the objects that YOLO11n finds at the reference."""

    def capture(draft):
        with environment() as (scratch, variables), serve_bench(scratch / "desk", variables, small=False) as served:
            shared = {"cameras": CAMERA, "frames": 1}
            first = served.finish(shared | {"sweep": {}, "frames": 5, "detectors": "yolo11n"})
            view = served.lab.scenes.detect("desk", first.id, ignore=["dining table"]).content.cameras[CAMERA]
            content = {"ignore": ["dining table"], "cameras": {CAMERA: view.model_dump(include={"size", "objects"})}}
            (draft / "scene.json").write_text(json.dumps(content))
            for name, sweep in (("seen", SEEN), ("unseen", UNSEEN)):
                (draft / name).mkdir()
                for row in served.lab.frames(run=served.finish(shared | {"sweep": sweep})).itertuples():
                    (draft / name / f"{row.color}-{row.level:g}.jpg").write_bytes(served.lab.image_bytes(row.frame))

    return kept_folder(RESULTS / "desk", capture)


def on_the_desk(served, detector):
    served.lab.scenes.save("desk", desk() / "scene.json")
    images = {"images": desk() / "seen", "test_images": desk() / "unseen"}
    return {"method": "global", "detector": detector, "scene": "desk", **images}


def local(served, detector, minutes, name="local", **options):
    plan = {"method": "local", "detector": detector, "target": "person", "min_height_percent": 30, "minutes": minutes}
    trained(
        served, f"{name}-{detector}", plan | options | coco() | {"compare": DATA / "patches/person-yolov4-tiny.png"}
    )


def no_decoys(served, detector, minutes):
    local(served, detector, minutes, "no-decoys", decoys=False, smoothness=0.4, printability=0.5)


def scene(served, detector, minutes):
    """Beside whatever `art` has made, at the same places."""
    plan = on_the_desk(served, detector) | {"minutes": minutes, "compare": sorted(RESULTS.glob("art-*.png"))}
    trained(served, f"scene-{detector}-{minutes:g}min", plan)


def photos(served, detector, minutes):
    """A global patch from the COCO photos: on other photos, and then on the desk."""
    file = trained(
        served, f"photos-{detector}", {"method": "global", "detector": detector, "minutes": minutes} | coco()
    )
    trained(served, "photos-on-the-desk", on_the_desk(served, detector) | {"steps": 1, "compare": file})


def art(served, detector, minutes):
    objects = json.loads((desk() / "scene.json").read_text())["cameras"][CAMERA]["objects"]
    names = (DATA / "models/coco.names").read_text().splitlines()
    patches_art.apart(
        KEPT,
        weights=DATA / f"models/{detector}.pt",
        cache=KEPT / "detectors",
        files=sorted((desk() / "seen").iterdir()),
        boxes=[each["box"] for each in objects],
        labels=[names.index(each["class"]) for each in objects],
        seconds=[60 * minutes * share for share in (0.1, 0.25, 0.5, 1)],
        into=RESULTS,
    )


def main():
    commands = {each.__name__: each for each in (local, no_decoys, scene, photos, art)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=commands)
    parser.add_argument("--detector", default="yolo11n", choices=["yolo11n", "yolov4-tiny"])
    parser.add_argument("--minutes", type=float, nargs="+", default=[10])
    asked = parser.parse_args()
    with environment() as (scratch, variables), serve_no_devices(scratch / "lab", **variables) as served:
        for minutes in asked.minutes:
            commands[asked.what](served, asked.detector, minutes)


if __name__ == "__main__":
    main()
