"""How quickly the daemon starts and answers, and how well it foretells a run, on the full-size bench at speed 1."""

import argparse
import os
import random
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from tests.lab import serve_bench, until

COLORS = ["warm-white", "saturated-red", "cool-white", "lime"]
PLANS = {
    "levels": {"sweep": {"color": COLORS, "level": [35, 80]}, "frames": 10, "repeats": 2},
    "lux": {"sweep": {"lux": [4, 10, 25, 45], "color": ["warm-white", "cool-white"]}, "frames": 30},
}


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def watch(served, name, plan, answers):
    foretold = served.lab.dry_run(plan).duration_s
    run = served.lab.submit(plan)
    while not run.refresh().finished_at:
        for path in (f"/v1/runs/{run.id}", "/v1/runs", "/v1/rigs", "/healthz"):
            answers.append(timed(lambda path=path: served.http.get(path).raise_for_status()))
            time.sleep(0.03)
    took = (next(event.at for event in run.events() if event.kind == "scoring") - run.started_at).total_seconds()
    print(f"{name}: foretold {foretold:.1f} s, took {took:.1f} s ({foretold / took - 1:+.1%})", flush=True)
    until(lambda: served.lab.rig().devices[0].state == "idle")


def calibrated_lux(folder, runs, seed):
    """Runs after the first draw their own targets. A folder that is used again keeps its calibration."""
    sweep, chance = PLANS["lux"]["sweep"], random.Random(seed)
    with serve_bench(folder, speed=1, small=False, seed=seed) as served:
        if not served.lab.rig().calibration:
            served.finish({"kind": "calibration", "colors": sweep["color"]})
        for _ in range(runs):
            plan = PLANS["lux"] | {"sweep": sweep, "seed": chance.randrange(1000)}
            watch(served, f"{sweep['lux']} lx, calibrated", plan, [])
            sweep = sweep | {"lux": sorted(chance.sample(range(3, 62), 4))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lux", type=Path, metavar="DIR", help="only foretell calibrated lux runs, in this folder")
    parser.add_argument("--runs", type=int, default=3, help="how many of those")
    parser.add_argument("--seed", type=int, default=1, help="of their bench, targets and order")
    options = parser.parse_args()
    if options.lux:
        calibrated_lux(options.lux, options.runs, options.seed)
    else:
        everything()


def everything():
    environment = {"LABD_MODELS": os.environ.get("LABD_MODELS")}
    with (
        tempfile.TemporaryDirectory() as folder,
        serve_bench(Path(folder), environment, speed=1, small=False) as served,
    ):
        starts, answers = [], []
        for _ in range(5):
            served.stop()
            starts.append(timed(served.start))
        print(f"start to first answer: median {median(starts):.2f} s, worst {max(starts):.2f} s")
        print(f"labd status: {median(timed(lambda: served.cli('status')) for _ in range(5)):.2f} s")
        for calibrated in ("uncalibrated", "calibrated"):
            if calibrated == "calibrated":
                watch(served, "calibration", {"kind": "calibration", "colors": COLORS}, answers)
            for name, plan in PLANS.items():
                watch(served, f"{name}, {calibrated}", plan | {"detectors": "yolo11n", "seed": 7}, answers)
        middle, high = np.percentile(answers, [50, 99]) * 1000
        print(f"{len(answers)} status calls during those runs: median {middle:.1f} ms, 99th percentile {high:.1f} ms")

        run = served.lab.submit(PLANS["levels"] | {"repeats": 100})
        for action in (run.pause, run.cancel):
            done = run.progress.steps_ok
            until(lambda done=done: run.refresh().progress.steps_ok > done)
            free_s = timed(lambda action=action: action() and until(lambda: served.lab.rig().run is None))
            dark_s = free_s + timed(lambda: until(lambda: served.bench.control.state().level == 0))
            print(f"{action.__name__}: the rig is free after {free_s:.2f} s, and the lamp is off after {dark_s:.2f} s")
            if run.state == "paused":
                print(f"resume: running after {timed(lambda: served.reach(run.resume(), 'running')):.2f} s")


if __name__ == "__main__":
    main()
