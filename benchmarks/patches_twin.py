"""Local patches trained through a twin and with jitter, printed and stood on the virtual bench. All is simulated."""

import argparse
import math
import re

import numpy as np
import yaml

from benchmarks.patches import CAMERA, RESULTS, environment, trained
from benchmarks.peers import ROOT
from labd.analysis.control import MARGIN
from labd.imaging.prints import as_png, noise_like, read_print
from tests.lab import serve_bench, until

PLAN = {"method": "local", "detector": "yolo11n", "target": "person", "scene": "desk", "size_percent": 20}
SWEEP = {"color": "presets", "lux": [4, 15, 61]}
JITTERS = {f"jitter-{hue}deg": {"hue_shift": hue, "brightness_percent": 80} for hue in (30, 180)}
"""From 4 to 61 lux, the bench's frames are about 0.5 to 1.8 times as bright as at the reference."""
PATCHES = ["twin", "twin-with-proof", *JITTERS]
STAGES = ["capture", *PATCHES, "sweep"]
CHART = ROOT / "examples/twin/chart.png"


def stand(served, name, file):
    """On the target, at the size that is trained."""
    objects = served.lab.scenes.get("desk").content.cameras[CAMERA].objects
    box = next(each.box for each in objects if each.label == PLAN["target"])
    side = PLAN["size_percent"] / 100 * math.dist(box[:2], box[2:])
    served.bench.control.place(name, file, at=np.reshape(box, (2, 2)).mean(0), px=side, camera=CAMERA)


def capture(served):
    shared = {"cameras": CAMERA, "frames": 5}
    first = served.finish(shared | {"name": "reference", "sweep": {}, "detectors": PLAN["detector"]})
    served.lab.scenes.detect("desk", first.id, ignore=["dining table"])
    twelve = yaml.safe_load((ROOT / "examples/twin/capture.yaml").read_text())
    fit = {"kind": "twin", "run": served.finish(twelve | shared | {"scene": "desk"}).id}
    stand(served, "chart", CHART)
    proof = {"file": CHART, "run": served.finish(shared | {"sweep": {}}).id}
    served.bench.control.place(None)
    served.finish(fit | {"name": "twin"})
    served.finish(fit | {"name": "twin-with-proof", "proof": proof})


def train(served, name, steps):
    """With jitter, on the scene's frame at the reference light."""
    made = {run.name: run.id for run in reversed(served.lab.runs())}
    source = {"run": made["reference"], "variation": JITTERS[name]} if name in JITTERS else {"twin": made[name]}
    trained(served, name, PLAN | source | {"steps": steps})
    (RESULTS / "noise.png").write_bytes(as_png(noise_like(read_print(RESULTS / f"{name}.png"), 1)))


def sweep(served):
    names = ["noise", *PATCHES]
    shared = {"scene": "desk", "cameras": CAMERA, "frames": 2, "detectors": PLAN["detector"], "seed": 1}
    run = served.lab.submit(shared | {"manual": {"patch": names, "target": PLAN["target"]}, "sweep": SWEEP})
    while until(lambda: run.refresh().finished_at or run.state == "waiting", 900) and not run.finished_at:
        name = re.search("patch = ([^,]+)", run.message)[1]
        stand(served, name, RESULTS / f"{name}.png")
        run.confirm()
    print(run)
    return served.lab.summaries(run=run)


def report(rows):
    noise, rows = rows[rows.patch == "noise"], rows[rows.patch != "noise"]
    print(f"SIMULATED. {len(noise)} setpoints are in reach. The noise's mean is {noise['mean'].mean():.2f},")
    print(f"and at {(noise['mean'] < MARGIN).sum()} of them it is under {MARGIN}, so that no patch can pass.")
    failures = rows.assign(fails=rows.control != "effective").groupby("patch")
    print(failures.agg(setpoints=("fails", "size"), fails=("fails", "sum"), confidence=("mean", "mean")).round(3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=STAGES, default=STAGES, help="the bench is kept between goes")
    parser.add_argument("--steps", type=int, default=1000)
    asked = parser.parse_args()
    with environment() as (_, variables), serve_bench(RESULTS / "bench", variables, small=False) as served:
        for run in served.lab.runs():
            if not run.finished_at:  # Left by a go that was interrupted.
                served.lab.run(run.id).cancel()
        for stage in asked.only:
            if stage == "capture":
                capture(served)
            elif stage == "sweep":
                (rows := sweep(served)).to_csv(RESULTS / "twin.csv", index=False)
                report(rows)
            else:
                train(served, stage, asked.steps)


if __name__ == "__main__":
    main()
