"""Reading history over HTTP: a million random boxes against Tiled, and then with fifty million stored."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from benchmarks.daemon import timed
from labd.core.clock import now
from labd.core.scoring import Identity, Scored, Scoring
from labd.core.trials import FrameRecord, TrialRecord
from labd.store import runs, scorings, trials
from labd.store.database import Database
from labd_drivers.colors import PRESETS
from tests.conftest import ROOT
from tests.lab import free_port, serve_bench, until
from tests.postgres import run_postgres
from tests.store.filling import make_run

TILED = ROOT / ".cache/benchmarks/tiled"
TEN = ["run", "trial", "frame", "color", "label", "confidence", "x1", "y1", "x2", "y2"]
DETECTOR = Identity(
    model="m",
    family="random",
    weights_sha256="",
    settings={"min_confidence": 0.01},
    labels=tuple(f"class {n}" for n in range(80)),
)
BOXES = 50
READER = """
import sys, time
from tiled.client import from_uri
table = from_uri(sys.argv[1], api_key="secret")["boxes"]
for _ in sys.stdin:
    began = time.perf_counter()
    assert len(table.read()) == 1_000_000
    print(time.perf_counter() - began, flush=True)
"""


def add_run(database, frames, chance=np.random.default_rng(0)):  # noqa: B008
    conditions = [
        {"color": name, "level": 70.0, "paper_hue": float(each.paper_hue), "cam.exposure_us": 15600.0}
        for name, each in PRESETS.items()
    ]
    run = make_run(database, conditions, [DETECTOR], name="sweep", state="completed", captured=True)
    pictures = [FrameRecord("cam", now(), "0" * 64, 1280, 720, 100.0, 0.0)] * (frames // len(conditions))
    boxes = chance.uniform([0, 0, 640, 360, 0.01, 0], [640, 360, 1280, 720, 1, 80], (frames, BOXES, 6)).astype("<f4")
    boxes[..., 5] = np.minimum(boxes[..., 5] // 1, 79)
    with database.writing() as db:
        trials.add(
            db,
            run,
            *(
                TrialRecord(now(), step, lux_measured=15.0, lux_uncorrected=False, frames=pictures)
                for step in range(1, 21)
            ),
        )
        [asked] = scorings.owed(db, "r")
        ids = [frame["id"] for frame in scorings.unscored(db, asked, 0, frames)]
        scorings.add(db, asked, ids, Scored([Scoring(each.tobytes()) for each in boxes], "random"))
        assert runs.get(db, run).progress.scorings_done == frames
    return run


@contextmanager
def tiled(folder):
    """Yields a function that times one read, by Tiled's own client, of the Parquet file in `folder`."""
    if not TILED.exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", TILED, "tiled[all]"], check=True)
    environment = os.environ | {"PYTHONPATH": str(TILED), "HOME": str(folder.parent), "OTEL_SDK_DISABLED": "true"}
    python, port = [sys.executable, "-S"], free_port()  # With none of labd's packages.
    serve = ["-m", "tiled", "serve", "directory", folder, "--api-key", "secret", "--port", str(port)]
    log = folder.parent / "tiled.log"
    with (
        log.open("w") as sink,
        subprocess.Popen([*python, *serve], env=environment, stdout=sink, stderr=sink) as server,
    ):
        try:
            until(lambda: "Indexing complete" in log.read_text())
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            with subprocess.Popen(
                [*python, "-c", READER, f"http://127.0.0.1:{port}"], env=environment, **pipes
            ) as reader:
                yield lambda: print(file=reader.stdin, flush=True) or float(reader.stdout.readline())
        finally:
            server.terminate()


def against_tiled(served, folder):
    folder.mkdir()
    served.lab.detections(columns=TEN).to_parquet(folder / "boxes.parquet")

    def ours(columns=None):
        # A filter that has not been seen before, and that every row passes.
        assert len(served.lab.detections(columns=columns, confidence=slice(random.uniform(0, 0.009), None))) == 10**6

    with tiled(folder) as theirs:
        rounds = [(theirs(), timed(lambda: ours(TEN)), timed(ours)) for _ in range(8)][1:]
    peer, ten, every = (1000 * median(each) for each in zip(*rounds, strict=True))
    print(f"1,000,000 boxes, 10 columns: Tiled {peer:.0f} ms, labd {ten:.0f} ms ({peer / ten:.1f} ×)")
    print(
        f"  all {served.lab.detections(limit=1).shape[1]} columns: labd {every:.0f} ms ({peer / every:.1f} ×)",
        flush=True,
    )


def pace_s(served):
    run = served.finish({"sweep": {"level": [40, 80]}, "repeats": 6, "frames": 10, "order": "listed"})
    return served.lab.trials(run=run, status="ok").started_at.diff().dt.total_seconds().mean()


def when_large(served, large):
    lab, daemon = served.lab, psutil.Process(served.process.pid)
    print(f"run list: {1000 * median(timed(lab.runs) for _ in range(9)):.0f} ms")
    reads = [1000 * timed(lambda run=run: lab.detections(run=run)) for run in random.sample(large, min(9, len(large)))]
    print(f"a run of 200,000 boxes, never read before: {median(reads):.0f} ms (worst {max(reads):.0f})")
    alone_s, done, sizes = pace_s(served), threading.Event(), []
    before = peak = daemon.memory_info().rss

    def download():
        nonlocal peak
        while not (done.is_set() and sizes):
            began, size = time.perf_counter(), 0
            with served.http.stream("GET", "/v1/tables/detections", params={"format": "parquet"}) as reply:
                for chunk in reply.iter_bytes(2**22):
                    size, peak = size + len(chunk), max(peak, daemon.memory_info().rss)
            sizes.append((size, time.perf_counter() - began))

    (thread := threading.Thread(target=download)).start()
    meanwhile_s = pace_s(served)
    done.set()
    thread.join()
    print(
        f"everything as Parquet: {sizes[0][0] / 1e9:.2f} GB in {sizes[0][1]:.0f} s; "
        f"the daemon grew by {(peak - before) / 1e6:.0f} MB"
    )
    print(f"a sweep's step: {alone_s:.2f} s alone, {meanwhile_s:.2f} s during that download")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", choices=["sqlite", "postgres"])
    parser.add_argument("--millions", type=int, default=50)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = (
            stack.enter_context(run_postgres()).new_database()
            if options.database == "postgres"
            else f"sqlite:///{folder}/labd.db"
        )
        served = stack.enter_context(serve_bench(folder / "bench", {"LABD_DATABASE": url}, speed=1, small=False))
        database = stack.enter_context(closing(Database(url)))
        for _ in range(50):
            add_run(database, 20_000 // BOXES)
        against_tiled(served, folder / "tiled")
        large = [add_run(database, 200_000 // BOXES) for _ in range(5 * (options.millions - 1))]
        print(f"with {options.millions},000,000 stored:", flush=True)
        when_large(served, large)


if __name__ == "__main__":
    main()
