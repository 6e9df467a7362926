"""From JPEG bytes to stored boxes: labd through a real daemon, beside its peers, taking turns on the same frames."""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks import peers
from labd.core.scoring import DetectorRequest, Folders, ScoreTask, Source
from labd.detectors import libraries
from labd.imaging.threads import CORES
from labd.worker.scoring import describe, score

SIZES = {"720p": (1280, 720), "1080p": (1920, 1080)}
KEPT = peers.ROOT / ".cache" / "tests"
REPEATS = 3
TOLERANCE = 1e-3
TARGETS = {"yolo11n": (2.7, 1.2), "yolov4-tiny": (1.7, None)}
"""At least so many times the speed of the reference, and at most so many times the floor's time."""


def make_frames(photos, folder, size, count):
    """The photos in turn, each round with another exposure so that no two files are alike."""
    folder.mkdir()
    for index in range(count):
        turn, photo = divmod(index, len(photos))
        pixels = cv2.convertScaleAbs(cv2.resize(cv2.imread(photos[photo]), size), alpha=0.98**turn)
        cv2.imwrite(folder / f"{index:05}.jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])
    return sorted(folder.iterdir())


def through_the_daemon(served, model, folders, files):
    """Times a rescore of frames that are already stored, from the request until the run is completed."""
    run = served.finish({"kind": "media", "files": files, "detectors": []})
    began = time.perf_counter()
    served.finish(run.rescore(model))
    seconds = time.perf_counter() - began
    labels, table = describe(DetectorRequest(model, peers.FLOOR), folders).labels, served.lab.detections(run=run.id)
    rows = np.column_stack([table[["x1", "y1", "x2", "y2", "confidence"]], list(map(labels.index, table.label))])
    return seconds, [rows[(table.file == file.name).to_numpy()] for file in files]


def in_the_worker(model, folders, files):
    """As the daemon asks: batches of 64, two at once."""
    identity = describe(DetectorRequest(model, peers.FLOOR), folders)
    tasks = [ScoreTask(identity, folders, list(map(Source, files[at : at + 64]))) for at in range(0, len(files), 64)]
    with ThreadPoolExecutor(2) as threads:
        began = time.perf_counter()
        scored = list(threads.map(score, tasks))
        seconds = time.perf_counter() - began
    assert " cuda " in scored[0].runtime, f"--gpu needs a CUDA device, and this ran on {scored[0].runtime}"
    return seconds, [np.frombuffer(each.boxes, "<f4").reshape(-1, 6) for task in scored for each in task.scorings]


def errors(found, expected):
    """The largest change in any class's best confidence in a frame, and how many boxes have no twin."""
    largest = alone = 0
    for ours, theirs in zip(found, expected, strict=False):
        for label in {*ours[:, 5], *theirs[:, 5]}:
            best = [boxes[boxes[:, 5] == label, 4].max(initial=peers.FLOOR) for boxes in (ours, theirs)]
            largest = max(largest, abs(best[0] - best[1]))
        twins = (abs(ours[:, None] - theirs[None]) <= [1, 1, 1, 1, TOLERANCE, 0]).all(axis=2)
        alone += (~twins.any(axis=0)).sum() + (~twins.any(axis=1)).sum()
    return largest, alone


def race(title, contenders, files, round_of):
    """The first contender's boxes are the reference. Returns each one's milliseconds a frame, and labd's error."""
    times, found = {name: [] for name in contenders}, {}
    for contender in contenders.values():
        contender(files[:8])
        contender(files[: 8 * CORES])
    for _ in range(REPEATS):
        for name, contender in contenders.items():
            # A peer's cost is the same for each frame, so one round of the photos measures it.
            seconds, found[name] = contender(files if name == "labd" else files[:round_of])
            times[name].append(1000 * seconds / len(found[name]))
    reference, ms = next(iter(found.values())), {name: statistics.median(each) for name, each in times.items()}
    print(f"\n{title:<34}ms a frame (range)    labd is  score error  of {sum(map(len, reference))} boxes, no twin")
    for name, each in times.items():
        error = "" if name == "floor" else "{:>12.1e}{:>8}".format(*errors(found[name], reference))
        spread = f"({min(each):.2f}-{max(each):.2f})"
        print(f"  {name:<32}{ms[name]:6.2f} {spread:<15}{ms[name] / ms['labd']:5.2f} ×{error}", flush=True)
    return ms, errors(found["labd"], reference)[0]


def verdicts(model, ms, error):
    faster, over_floor = TARGETS[model]
    met = {f"scores within {TOLERANCE}": error <= TOLERANCE}
    if "floor" in ms:
        met[f"at least {faster} × the reference"] = next(iter(ms.values())) / ms["labd"] >= faster
    if "floor" in ms and over_floor:
        met[f"at most {over_floor} × the floor (it is {ms['labd'] / ms['floor']:.2f})"] = (
            ms["labd"] / ms["floor"] <= over_floor
        )
    print("  " + "; ".join(f"{target}: {'met' if so else 'MISSED'}" for target, so in met.items()))
    return all(met.values())


def on_the_cpu(folders, data, scratch):
    """Yields each model with its contenders."""
    from tests.lab import serve_no_devices

    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    weights, start = folders.models / "yolo11n.pt", peers.running
    peers.link_yolov4_tiny(data, KEPT, folders.models)
    # At the size to which `predict` pads a 16:9 frame, so that the network sees the same pixels.
    export = peers.exported(weights, KEPT, format="openvino", imgsz=(384, 640))
    tiny = folders.models / "yolov4-tiny.cfg", folders.models / "yolov4-tiny.weights"
    every_core = start(peers.predict, weights, folders.cache, "cpu", CORES, OMP_NUM_THREADS=str(CORES))
    fields = {
        "yolo11n": {
            "predict, as installed": start(peers.predict, weights, folders.cache),
            "predict, torch on every core": every_core,
            "predict, its OpenVINO export": start(peers.predict, export, folders.cache),
        },
        "yolov4-tiny": {"OpenCV 4 DNN": peers.in_opencv_4(KEPT, peers.opencv_boxes, *tiny)},
    }
    with serve_no_devices(scratch / "desk", LABD_MODELS=folders.models, LABD_CACHE=folders.cache) as served:
        for model, field in fields.items():
            field["floor"] = start(peers.floor, model, folders)
            yield model, field, partial(through_the_daemon, served, model, folders)


def on_the_gpu(folders):
    start = partial(peers.running, peers.predict, folders.models / "yolo11n.pt", folders.cache, "cuda:0", None)
    field = {"predict, TF32 off": start(1, False), "predict, as installed": start(1), "predict, 32 at once": start(32)}
    yield "yolo11n", field, partial(in_the_worker, "yolo11n", folders)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, help="of each size; the default is 256, or 1024 with --gpu")
    parser.add_argument("--gpu", action="store_true", help="YOLO11n on a CUDA device, to boxes but with no daemon")
    options = parser.parse_args()
    data = Path(os.environ.get("LABD_TEST_DATA", peers.ROOT.parent / "shared" / "data"))
    if not (photos := sorted((data / "coco/images").glob("*.jpg"))):
        sys.exit(f"there are no photos in {data}/coco/images; see docs/development.md")
    count, met = options.frames or (1024 if options.gpu else 256), []
    print(f"{CORES} cores, {count} frames of each size, medians of {REPEATS}, boxes down to {peers.FLOOR}")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folders = Folders(scratch / "models", KEPT / "detectors")
        libraries.confine(folders.cache)
        folders.models.mkdir()
        shutil.copyfile(data / "models/yolo11n.pt", folders.models / "yolo11n.pt")
        frames = {label: make_frames(photos, scratch / label, size, count) for label, size in SIZES.items()}
        for model, field, labd in on_the_gpu(folders) if options.gpu else on_the_cpu(folders, data, scratch):
            with ExitStack() as stack:
                contenders = {name: stack.enter_context(peer) for name, peer in field.items()} | {"labd": labd}
                for label, files in frames.items():
                    met.append(verdicts(model, *race(f"{model}, {label}", contenders, files, len(photos))))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
