"""Times every feature through each interface, at a usual size and at ten times that: `python -m benchmarks`."""

import argparse
import secrets
import tempfile
import threading
import time
from pathlib import Path

import psutil

from benchmarks.features import FEATURES, Bench
from tests.conftest import ROOT
from tests.lab import serve_bench
from tests.web.test_page import browse, sign_in

INTERFACES = ("REST", "client", "CLI", "page")
TOO_STEEP = 12


def measured(daemon, call):
    """Seconds, and the peak megabytes of the daemon and of its worker."""
    peaks, done = [0, 0], threading.Event()

    def watch():
        while True:
            now = daemon.memory_info().rss, sum(child.memory_info().rss for child in daemon.children())
            peaks[:] = map(max, peaks, now, strict=True)
            if done.wait(0.1):
                return

    (watcher := threading.Thread(target=watch)).start()
    began = time.perf_counter()
    try:
        call()
        return time.perf_counter() - began, peaks[0] / 1e6, peaks[1] / 1e6
    finally:
        done.set()
        watcher.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="the test data")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="of the inputs; new each time")
    parser.add_argument("only", nargs="*", help="parts of features' names; each uses the runs of those before it")
    asked = parser.parse_args()
    environment = {"LABD_MODELS": asked.data / "models", "LABD_CACHE": ROOT / ".cache/tests/detectors"}
    print(f"Seed {asked.seed}. Seconds at the usual size / at ten times that; peak MB of the daemon + its worker.\n")
    print(
        f"| Feature, and its usual size | {' | '.join(INTERFACES)} | Peak MB |\n|---{'|---' * (len(INTERFACES) + 1)}|"
    )
    steep = []
    with (
        tempfile.TemporaryDirectory() as folder,
        serve_bench(Path(folder) / "desk", environment, speed=20) as served,
        browse(served) as page,
    ):
        sign_in(page, served)
        daemon = psutil.Process(served.process.pid)
        benches = [Bench(served, page, asked.data, Path(folder) / f"x{times}", times, asked.seed) for times in (1, 10)]
        for feature in FEATURES:
            title = feature.__doc__
            if asked.only and not any(part in feature.__name__ for part in asked.only):
                continue
            next(iter(feature(benches[0]).values()))()  # The first use loads libraries and models.
            small, large = ({way: measured(daemon, call) for way, call in feature(each).items()} for each in benches)
            cells = [f"{small[way][0]:.2f} / {large[way][0]:.2f}" if way in small else "" for way in INTERFACES]
            peaks = (" + ".join(f"{max(row[n] for row in own.values()):.0f}" for n in (1, 2)) for own in (small, large))
            print(f"| {title} | {' | '.join(cells)} | {' / '.join(peaks)} |", flush=True)
            steep += [f"{title} ({way})" for way in small if large[way][0] > TOO_STEEP * small[way][0]]
    print(f"\nGrew more than {TOO_STEEP} times: {'; '.join(steep) or 'nothing'}.")


if __name__ == "__main__":
    main()
