"""How well each way of imitating the virtual bench foretells a detector's confidence. Every figure is simulated."""

import argparse
import io
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from PIL import Image

from benchmarks.peers import link_yolov4_tiny
from tests.lab import serve_bench, serve_no_devices, until

ROOT = Path(__file__).parent.parent
CAMERA = "lifecam"
DETECTORS = ["yolo11n", "yolov4-tiny"]
SWEEP = [{"color": "presets", "level": 70}, {"color": "warm-white", "lux": [4, 6, 10, 15, 25, 35, 45, 50, 61]}]
PLACED = {"patch": "print", "target": "person", "size": "12%"}
CHART = ROOT / "examples/twin/chart.png"
FRAMES = 24
"""Of each condition, on the bench and from a twin."""


def capture(served, patch):
    """The twin's twelve setpoints, bare and with the print, then with a chart; and the sweep that it must foretell."""
    lab, common = served.lab, {"cameras": CAMERA, "detectors": DETECTORS, "seed": 1}
    first = served.finish(common | {"sweep": {}})
    scene = lab.scenes.detect("desk", first.id, "yolo11n", ["dining table"])
    x1, y1, x2, y2 = next(each.box for each in scene.content.cameras[CAMERA].objects if each.label == "person")
    twelve, both = yaml.safe_load((ROOT / "examples/twin/capture.yaml").read_text()), [{"patch": "none"}, PLACED]
    plans = {
        "capture": (twelve | {"manual": both}, patch),
        "proof": (twelve | {"manual": [PLACED | {"patch": "chart"}], "repeats": 1}, CHART),
        "sweep": ({"conditions": SWEEP, "frames": 3, "repeats": FRAMES // 3, "manual": both}, patch),
    }
    made, where = {}, {"px": 0.12 * 1280, "at": ((x1 + x2) / 2, (y1 + y2) / 2), "camera": CAMERA}
    for name, (plan, file) in plans.items():
        run = lab.submit(plan | common | {"scene": "desk"})
        while until(lambda run=run: run.refresh().finished_at or run.state == "waiting", 900) and not run.finished_at:
            served.bench.control.place(*((None,) if "patch = none" in run.message else ("print", file)), **where)
            run.confirm()
        made[name] = served.finish(run, seconds=1800).id
    return made


def nearest(lab, made, rows):
    """The confidence in the captured setting whose picture is closest to the condition's own."""

    def small(frame):
        return np.asarray(Image.open(io.BytesIO(lab.image_bytes(int(frame)))).reduce(8), float)

    captured = lab.objects(run=made["capture"])
    pictures = {key: small(frame) for key, frame in captured.groupby(["patch", "color", "level"]).frame.min().items()}
    means, closest = captured.groupby(["patch", "color", "level", "detector", "object"]).confidence.mean(), {}
    for patch, frame in set(zip(rows.patch, rows.physical_frame, strict=True)):
        own = small(frame)
        closest[frame] = min((((own - each) ** 2).mean(), key) for key, each in pictures.items() if key[0] == patch)[1]
    found = [means[*closest[row.physical_frame], row.detector, row.object] for row in rows.itertuples()]
    return rows.assign(difference=rows.physical - found)


def print_errors(lab, rows):
    """For each way of drawing the print, the RMS difference of its pixels from a real frame's. Both have noise."""
    drawn = rows[rows.way.str.contains(",")].drop_duplicates(["way", "physical_frame"])
    place = lab.trials(run=int(drawn.digital_run.iloc[0]))[["patch_x", "patch_y", "patch_px"]].dropna()
    x, y, side = place.iloc[0]

    def cut(frame):
        box = x - side / 2, y - side / 2, x + side / 2, y + side / 2
        return np.asarray(Image.open(io.BytesIO(lab.image_bytes(int(frame)))).crop(box), float)

    errors = [np.sqrt(((cut(row.physical_frame) - cut(row.digital_frame)) ** 2).mean()) for row in drawn.itertuples()]
    return drawn.assign(rms_of_255=errors).groupby("way").rms_of_255.mean()


def compare(served, made, patch):
    lab, sweep = served.lab, served.lab.run(made["sweep"])
    twins = served.finish({"kind": "twin", "run": made["capture"]})
    proof = {"file": CHART, "run": made["proof"]}
    proved = served.finish({"kind": "twin", "run": made["capture"], "setup": 1, "proof": proof})
    print(twins.message, proved.message, sep="\n")
    through = {"method": "twin", "frames": FRAMES}
    ways = {
        "twin": through | {"twin": twins.id},
        "twin, print rendered in": through | {"twin": twins.id, "patches": str(patch)},
        "twin with a proof, print rendered in": through | {"twin": proved.id, "patches": str(patch)},
        "best jitter": {"method": "matched"},
        "best jitter, print pasted": {"method": "matched", "patches": str(patch)},
    }
    found = {}
    for name, way in ways.items():
        rows = lab.compare(sweep, served.finish(sweep.imitate(**way, seed=1), seconds=1800))
        found[name] = rows[rows.measure == "confidence"]
    unseen = found["twin"][found["twin"].fitted == "no"]
    found["nearest captured"] = nearest(lab, made, unseen)
    rows = pd.concat(found, names=["way"]).reset_index("way")
    rows = rows[
        rows.physical_frame.isin(unseen.physical_frame) & ~(rows.way.str.contains(",") & (rows.patch == "none"))
    ]
    rows = rows.assign(error=rows.difference.abs())
    print(f"SIMULATED. Mean confidence error over {unseen.physical_frame.nunique()} conditions that no twin saw:")
    table = rows.pivot_table("error", ["patch", "way"], "detector", margins=True, margins_name="both")
    print(table.drop("both", level=0).round(4).to_string())
    passes = lab.objects(run=sweep.id).groupby(["patch", "color", "lux", "detector", "object", "repeat"], dropna=False)
    doubt = passes.confidence.mean().unstack("repeat").sem(axis=1).mean()
    print(f"The mean standard error of the physical values themselves: {doubt:.4f}")
    print(print_errors(lab, rows).round(1))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="the test data")
    parser.add_argument("--folder", type=Path, help="keeps the bench's data, so that another go captures nothing")
    parser.add_argument("--patch", type=Path, help="in place of the published patch in the test data")
    parser.add_argument("--seed", type=int, default=0, help="the bench's")
    options = parser.parse_args()
    patch, kept = (options.patch or options.data / "patches/person-yolov4-tiny.png").resolve(), ROOT / ".cache/tests"
    with tempfile.TemporaryDirectory() as scratch:
        folder, models = options.folder or Path(scratch) / "desk", Path(scratch)
        shutil.copyfile(options.data / "models/yolo11n.pt", models / "yolo11n.pt")
        link_yolov4_tiny(options.data, kept, models)
        environment, runs = {"LABD_MODELS": models, "LABD_CACHE": kept / "detectors"}, folder / "runs.json"
        if not runs.exists():
            with serve_bench(folder, environment, speed=20, small=False, seed=options.seed) as served:
                runs.write_text(json.dumps(capture(served, patch)))
        with serve_no_devices(folder, {"name": folder.name}, **environment) as served:
            compare(served, json.loads(runs.read_text()), patch).to_csv(folder / "errors.csv", index=False)


if __name__ == "__main__":
    main()
