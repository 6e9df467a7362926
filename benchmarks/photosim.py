"""Placements a second: a photosim run from its submission to its stored boxes, beside a loop of paste and OpenCV 4."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.detectors import KEPT, REPEATS, TOLERANCE
from labd.imaging.threads import CORES

TARGET = 2


def plan_in(folder):
    """The shortest plan: figures 30 to 200 px tall."""
    return {
        "kind": "photosim",
        "figure": {"file": folder / "person.png", "mask": folder / "person_mask.png"},
        "backgrounds": [
            {"file": folder / "forest.png", "near": {"y": 540, "height": 200}, "far": {"y": 330, "height": 30}}
        ],
    }


def in_opencv_4(plan, size, objects, models, kept):
    """The seconds that the loop took over the places in `objects`, without its start-up, and their confidences."""
    job = {
        "cfg": models / "yolov4-tiny.cfg",
        "weights": models / "yolov4-tiny.weights",
        "background": plan["backgrounds"][0]["file"],
        "size": size,
        "boxes": objects[["x1", "y1", "x2", "y2"]].to_numpy(int).tolist(),
        **plan["figure"],
    }
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.photosim_peer"],
        input=json.dumps(job, default=str).encode(),
        stdout=subprocess.PIPE,
        cwd=peers.ROOT,
        env=inherited | {"PYTHONPATH": str(peers.installed_apart(peers.OPENCV_4, kept))},
        check=True,
    )
    return json.loads(done.stdout)


def main():
    from tests.lab import serve_no_devices

    data = Path(os.environ.get("LABD_TEST_DATA", peers.ROOT.parent / "shared" / "data"))
    if not (data / "camouflage/forest.png").is_file():
        sys.exit(f"there is no forest.png in {data}/camouflage; see docs/development.md")
    plan, seconds = plan_in(data / "camouflage"), {"labd": [], "paste and OpenCV 4 DNN": []}
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with tempfile.TemporaryDirectory() as name:
        (models := Path(name) / "models").mkdir()
        peers.link_yolov4_tiny(data, KEPT, models)
        with serve_no_devices(Path(name) / "desk", LABD_MODELS=models, LABD_CACHE=KEPT / "detectors") as served:

            def timed():
                began = time.perf_counter()
                run = served.finish(plan)
                return time.perf_counter() - began, served.lab.objects(run=run.id)

            first_s, objects = timed()
            size = served.lab.image(served.lab.frames(limit=1).frame[0], boxes=False).size
            for _ in range(REPEATS):
                ours_s, objects = timed()
                theirs_s, expected = in_opencv_4(plan, size, objects, models, KEPT)
                for times, taken in zip(seconds.values(), (ours_s, theirs_s), strict=True):
                    times.append(taken)

    count, error = len(objects), np.abs(objects.confidence - expected).max()
    print(f"{CORES} cores, {count} placements 30 to 200 px tall, medians of {REPEATS}")
    for contender, times in seconds.items():
        slow, usual, fast = (count / each(times) for each in (max, statistics.median, min))
        print(f"  {contender:<24}{usual:6.1f} placements a second ({slow:.1f}-{fast:.1f})")
    ours_s, theirs_s = map(statistics.median, seconds.values())
    print(
        f"  labd is {theirs_s / ours_s:.2f} × as fast; {theirs_s / first_s:.2f} × in its first run, which loads torch"
    )
    print(f"  the largest difference in a confidence is {error:.1e}")
    met = {f"at least {TARGET} ×": theirs_s / ours_s >= TARGET, f"confidences within {TOLERANCE}": error <= TOLERANCE}
    print("  " + "; ".join(f"{target}: {'met' if so else 'MISSED'}" for target, so in met.items()))
    sys.exit(not all(met.values()))


if __name__ == "__main__":
    main()
