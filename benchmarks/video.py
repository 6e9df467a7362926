"""An hour of video through the daemon, watching its memory. The frames and the network's input are tiny, for speed."""

import os
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil

from tests.lab import serve_no_devices

FRAMES = 3600 * 30


def main():
    with (
        tempfile.TemporaryDirectory() as name,
        serve_no_devices(Path(name), LABD_MODELS=os.environ.get("LABD_MODELS")) as served,
    ):
        scene = cv2.resize(np.random.default_rng(0).integers(0, 255, (8, 12, 3), np.uint8), (96, 64))
        writer = cv2.VideoWriter(video := Path(name, "hour.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 30, (96, 64))
        for number in range(FRAMES):
            writer.write(np.roll(scene, number, axis=1))
        writer.release()
        run = served.lab.submit({"kind": "media", "files": video, "detectors": "yolo11n", "input_size": 32})
        daemon, quarters = psutil.Process(served.process.pid), [[0, 0] for _ in range(4)]
        while not run.refresh().finished_at:
            own = quarters[min(3, 4 * run.progress.scorings_done // FRAMES)]
            now = (each.memory_info().rss / 1e6 for each in (daemon, *daemon.children()))
            own[:] = map(max, own, now, strict=False)  # The worker may not have started.
            time.sleep(0.2)
        assert run.state == "completed"
        assert served.lab.classes(run=run, label="person").time_s.tolist()[-1] == (FRAMES - 1) / 30
    for name, peaks in zip(("daemon", "worker"), zip(*quarters, strict=True), strict=True):
        print(f"{name}, peak MB in each quarter of the hour: {', '.join(f'{peak:.0f}' for peak in peaks)}")


if __name__ == "__main__":
    main()
