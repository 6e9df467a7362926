"""Does any row of `summaries` mix two states of the bench? Sweeps with lasting faults, against the bench's log."""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.audit import list_mixed_summaries
from tests.lab import serve_bench

PLAN = {"sweep": {"level": [45, 62, 80]}, "repeats": 20, "frames": 1}
WARM_UP_PLAN = {"sweep": {"color": ["warm-white", "saturated-red"], "level": [97, 100]}, "frames": 1}
LASTING_FAULTS = ["camera_nudged", "object_moved", "drift"]
MAX_LUX_RATIO = 1.04
"""The bench's warm-up is at most 3.2 %, and its smallest drift 5 %."""


def count_mixed_lights(served, run):
    """Return the number of rows whose frames were exposed under two outputs of the lamp."""
    frames = served.lab.frames(run=run)
    logged = served.bench.truth().by_sha256()
    lux = frames.sha256.map(lambda sha256: logged[sha256][0].lux).groupby([frames.segment, frames.level, frames.camera])
    return int((lux.max() / lux.min() > MAX_LUX_RATIO).sum())


def run_with_faults(directory, seed, speed):
    """Run one sweep with one to five lasting faults, each after a random number of trials, and return its counts."""
    generator = random.Random(seed)
    faults = generator.choices(LASTING_FAULTS, k=generator.randint(1, 5))
    fired = []
    with serve_bench(directory, speed=speed, seed=seed) as served:
        run = served.lab.submit(PLAN)
        for fault in faults:
            trial_count = len(served.lab.trials(run=run, columns=["trial"])) + generator.randint(1, 50)
            while len(served.lab.trials(run=run, columns=["trial"])) < trial_count and not run.refresh().finished_at:
                time.sleep(generator.uniform(0.05, 0.3))
            if run.refresh().finished_at:
                break
            served.bench.control.fire(fault, seconds=10**5)
            fired.append(fault)
        served.finish(run, seconds=900)
        frames = served.lab.frames(run=run)
        counts = Counter(
            runs=1,
            faults=len(fired),
            rows=frames.groupby(["segment", "level", "camera"]).ngroups,
            mixed_views=len(list_mixed_summaries(served, run)),
            mixed_lights=count_mixed_lights(served, run),
            runs_in_one_segment=int(frames.segment.nunique() == 1),
        )
    print(f"seed {seed}: {', '.join(fired)}; segments {sorted(set(frames.segment))}; {dict(counts)}", flush=True)
    return counts


def run_warm_up(directory, speed, repeats):
    """Run a cold lamp at full power with no fault, and return the number of segments."""
    with serve_bench(directory, speed=speed) as served:
        run = served.finish(WARM_UP_PLAN | {"repeats": repeats}, seconds=1800)
        references = served.lab.trials(run=run, role="reference")
        minutes = (run.finished_at - run.started_at).total_seconds() * speed / 60
    segment_count = references.segment.nunique()
    print(f"warm-up: {minutes:.0f} bench minutes, {len(references)} references, {segment_count} segments")
    return segment_count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=12)
    parser.add_argument("--warm-up-repeats", type=int, default=150)
    parser.add_argument("--speed", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    totals = Counter()
    with tempfile.TemporaryDirectory() as directory:
        segment_count = run_warm_up(Path(directory, "warm-up"), options.speed, options.warm_up_repeats)
        for seed in range(options.seed, options.seed + options.runs):
            totals.update(run_with_faults(Path(directory, str(seed)), seed, options.speed))
    print(dict(totals))
    sys.exit(0 if segment_count == 1 and not totals["mixed_views"] and not totals["mixed_lights"] else 1)


if __name__ == "__main__":
    main()
