"""Thousands of steps with device faults and kill -9, on SQLite or Postgres. It fails if anything is lost or doubled."""

import argparse
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tests.postgres import run_postgres
from tests.soak import soak


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="LABD_MODELS may name a folder with yolo11n.pt.")
    parser.add_argument("database", choices=["sqlite", "postgres"])
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--faults", type=float, default=0.01)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--calm", type=float, default=0.3, help="the last share of the steps, which has no kill")
    options, began = parser.parse_args(), time.monotonic()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        environment = {"LABD_MODELS": os.environ.get("LABD_MODELS")}
        if options.database == "postgres":
            environment["LABD_DATABASE"] = stack.enter_context(run_postgres()).new_database()
        used = soak(
            folder,
            environment,
            options.steps,
            options.kills,
            options.faults,
            options.calm,
            seed=options.seed,
            report=print,
        )
    print(
        f"Each step has one ok trial, each frame its file and its scoring ({(time.monotonic() - began) / 60:.0f} min)."
    )
    print(f"Medians over each quarter of the last {options.calm:.0%} of the steps, which one process saw through:")
    quarters = [np.median(part, axis=0) for part in np.array_split(np.array([one for one in used if len(one) == 2]), 4)]
    for process, name in enumerate(["daemon", "worker"]):
        for measure, (unit, slack) in enumerate([("MB", 20), ("threads", 2), ("open files", 4)]):
            values = [quarter[process][measure] for quarter in quarters]
            print(f"  {name} {unit}: {', '.join(f'{value:.0f}' for value in values)}")
            assert values[-1] <= values[1] + slack, f"the {name}'s {unit} grew"


if __name__ == "__main__":
    main()
