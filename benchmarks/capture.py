"""20 colours × 30 frames × two cameras at speed 1, scored by YOLO11n: labd against the floor, and against Bluesky."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from labd_drivers.colors import PRESETS
from tests.audit import mislabelled
from tests.conftest import ROOT
from tests.lab import serve_bench, until

LEVEL, FRAMES, FPS, FADE_S, SWITCH_ON_S = 70, 30, 30, 0.5, 1
PLAN = {"sweep": {"color": "presets", "level": LEVEL}, "frames": FRAMES, "detectors": "yolo11n"}
BLUESKY = ROOT / ".cache/benchmarks/bluesky"


def with_labd(served):
    """Seconds from the submission to the end of capture and to the last box, and the floor for the capture."""
    until(lambda: served.lab.rig().devices[0].state == "idle")
    earlier = len(served.bench.truth().commands)
    run = served.finish(PLAN)
    assert mislabelled(served, run) == []
    ends = {event.kind: (event.at - run.created_at).total_seconds() for event in run.events()}
    latency_s = [command.arrival - command.at for command in served.bench.truth().commands[earlier:]]
    # Any method must switch the lamp on, and change its colour twenty times.
    settling_s = (len(PRESETS) + 1) * (sum(latency_s) / len(latency_s) + FADE_S) + SWITCH_ON_S
    return ends["scoring"], ends["completed"], settling_s + len(PRESETS) * FRAMES / FPS


def with_bluesky(served, weights, overlapped):
    until(lambda: served.lab.rig().devices[0].state == "idle")
    with tempfile.TemporaryDirectory(dir=served.folder) as folder:
        arguments = [served.settings, weights, folder, LEVEL, FRAMES, overlapped]
        # After labd's own packages, so that NumPy and the like stay the versions that labd uses.
        code = f"import sys; sys.path.append({str(BLUESKY)!r}); import benchmarks.bluesky_sweep as s; "
        code += "s.main(*sys.argv[1:])"
        done = subprocess.run(
            [sys.executable, "-c", code, *map(str, arguments)], cwd=ROOT, stdout=subprocess.PIPE, check=True
        )
    return float(done.stdout.split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="yolo11n.pt")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="work in this folder, and reuse the calibration in it")
    options = parser.parse_args()
    if not BLUESKY.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--target", BLUESKY, "bluesky", "ophyd-async"], check=True
        )
    environment = {"LABD_MODELS": options.weights.absolute().parent}
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        with serve_bench(folder, speed=10, small=False) as served:
            if not served.lab.rig().calibration:
                served.finish({"kind": "calibration"}, seconds=1800)
        with serve_bench(folder, environment, speed=1, small=False) as served:
            warm = served.lab.frames(run=served.finish({"sweep": {}, "detectors": "yolo11n"}))
            (folder / "warm.jpg").write_bytes(served.lab.image_bytes(warm.frame[0]))
            rounds = []
            for _ in range(options.rounds):
                rounds.append(
                    [*with_labd(served), *(with_bluesky(served, options.weights, way) for way in (False, True))]
                )
                print(
                    "capture, last box, floor, Bluesky, Bluesky with a scoring thread:",
                    *(f"{s:.1f}" for s in rounds[-1]),
                    flush=True,
                )
    capture, last_box, floor, bluesky, threaded = map(median, zip(*rounds, strict=True))
    print(f"capture, checks included: {capture:.1f} s, {capture / floor:.2f} × the floor of {floor:.1f} s")
    print(f"until the last box: {last_box:.1f} s; Bluesky takes {bluesky / last_box:.2f} × that")
    print(f"with `predict` moved to a thread of its own, Bluesky takes {threaded / last_box:.2f} ×")


if __name__ == "__main__":
    main()
