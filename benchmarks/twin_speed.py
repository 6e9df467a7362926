"""How long a twin and the patch paper's matching take, on the frames that `benchmarks.twin_bench` kept."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import pandas as pd

from labd.core.scoring import Recipe, Source
from labd.twin import frames
from labd.worker.matching import match
from tests.lab import serve_no_devices


def timed(action):
    """In CPU seconds, which other work on the machine changes little."""
    began = time.process_time()
    result = action()
    return time.process_time() - began, result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="that benchmark's --folder")
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as scratch:
        twin = Path(scratch) / "twin"
        with serve_no_devices(folder, {"name": folder.name}) as served:
            lab = served.lab
            twin.write_bytes(lab.asset_bytes(next(run for run in lab.runs() if run.kind == "twin").assets[0]))
            rows = lab.frames(run=json.loads((folder / "runs.json").read_text())["sweep"], patch="none", repeat=1)
            pictures = {}
            for row in rows.drop_duplicates("trial").itertuples():
                (file := Path(scratch) / str(row.frame)).write_bytes(lab.image_bytes(row.frame))
                pictures[row.lux if pd.notna(row.lux) else row.color] = Source(file)

        def render(level, seed):
            frames.render(Source(twin, recipe=Recipe("twin/1", {"setting": {"level": level}, "seed": seed})))

        render(1, 0)
        fresh_s, _ = timed(lambda: [render(level, 0) for level in range(50, 70)])
        again_s, _ = timed(lambda: [render(69, seed) for seed in range(20)])
        print(f"a frame: {fresh_s * 50:.0f} ms at a new setting, then {again_s * 50:.0f} ms")
        baseline = pictures.pop(15)
        for how in ("direct", "network"):
            seconds, found = timed(lambda how=how: pd.DataFrame(match(baseline, list(pictures.values()), how, 0)))
            splits = found.groupby("split").mse.mean().round(3).to_dict() if "split" in found else ""
            print(f"{how}: {len(found)} targets in {seconds:.1f} s; SIMULATED mean MSE {found.mse.mean():.3f} {splits}")


if __name__ == "__main__":
    main()
