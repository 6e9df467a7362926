"""Digital sweeps against bare scoring, through a real daemon: `python -m benchmarks.digital WEIGHTS`."""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
import skimage.data

from labd.imaging.digital import changed
from tests.lab import serve_no_devices

FRAMES = 300


def timed(served, plan):
    """Milliseconds a frame, from submission, and the peak memory of the daemon and its worker."""
    daemon, peak, began = psutil.Process(served.process.pid), 0, time.perf_counter()
    run = served.lab.submit(plan)
    while not (reply := served.http.get(f"/v1/runs/{run.id}", params={"wait_s": 1}).json())["finished_at"]:
        peak = max(peak, sum(each.memory_info().rss for each in (daemon, *daemon.children())))
    assert reply["state"] == "completed", reply["message"]
    return (time.perf_counter() - began) * 1e3 / reply["progress"]["steps"], peak / 1e6


def main(weights: Path) -> None:
    photo = cv2.resize(skimage.data.astronaut(), (1280, 720))
    for change in ({"colors": 2}, {"colors": 600}, {"lowpass": 500}):
        times = []
        for _ in range(5):
            began = time.perf_counter()
            changed(photo, change)
            times.append(time.perf_counter() - began)
        print(f"{change}: {statistics.median(times) * 1e3:.0f} ms on one core")

    with tempfile.TemporaryDirectory() as name:
        folder, rng = Path(name), np.random.default_rng(0)
        (folder / "frames").mkdir()
        shutil.copyfile(weights, folder / weights.name)
        cv2.imwrite(str(folder / "patch.png"), rng.integers(0, 256, (300, 300, 3), np.uint8))
        for number in range(FRAMES):
            cv2.imwrite(str(folder / f"frames/{number}.jpg"), np.roll(photo[..., ::-1], number, 1))

        def sweep(count):
            places = {
                "patch_x": {"from": 160, "to": 1120, "count": count // 10},
                "patch_y": {"from": 160, "to": 560, "count": 10},
            }
            files = {"image": folder / "frames/0.jpg", "patches": folder / "patch.png"}
            return {"kind": "digital", **files, "sweep": {"patch": "patch", **places}, "detectors": weights.name}

        cache = Path(__file__).parent.parent / ".cache/benchmarks/detectors"
        with serve_no_devices(folder / "lab", LABD_MODELS=folder, LABD_CACHE=cache) as served:
            timed(served, sweep(40))
            stored = served.finish({"kind": "media", "files": folder / "frames"})
            began = time.perf_counter()
            served.finish(stored.rescore(weights.name))
            bare = (time.perf_counter() - began) * 1e3 / FRAMES
            print(f"Scoring stored frames: {bare:.1f} ms a frame")
            for count in (FRAMES, 10 * FRAMES):
                each, peak = timed(served, sweep(count))
                print(f"{count} placements: {each:.1f} ms a frame, {bare / each:.0%} of that speed; peak {peak:.0f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
