"""What a Dask cluster costs per frame: the same rescore on the local worker, and on one Dask worker per core."""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from PIL import Image
from skimage import data

from labd.core.scoring import Folders
from labd.daemon.cluster import Cluster
from labd.daemon.executor import Executor
from labd.store.files import Files
from tests.cluster.servers import run_dask
from tests.lab import serve_no_devices, until
from tests.postgres import run_postgres

BOXES = ["file", "label", "confidence", "x1", "y1", "x2", "y2"]


def make_frames(folder, count):
    """As large as a webcam's at 1280x720."""
    folder.mkdir()
    photo = np.asarray(Image.fromarray(data.coffee()).resize((1280, 720)), np.int16)
    noisy = (photo + np.random.default_rng(1).integers(-6, 7, photo.shape)).clip(0, 255).astype(np.uint8)
    for number in range(count):
        Image.fromarray(np.roll(noisy, number, axis=1)).save(folder / f"{number:04}.jpg", quality=88)
    return sorted(folder.iterdir())


def cpu_s(pids, children=False):
    total = 0
    for top in map(psutil.Process, pids):
        for process in [top, *(top.children() if children else [])]:
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[: 4 if children else 2])
    return total


def timed(work, parts, frames):
    """Milliseconds per frame: on the clock, and of each part's CPU."""
    before, began = {name: part() for name, part in parts.items()}, time.monotonic()
    work()
    spent = {"clock": time.monotonic() - began} | {name: part() - before[name] for name, part in parts.items()}
    return {name: 1000 * seconds / frames for name, seconds in spent.items()}


def show(title, rounds):
    print(f"{title}, in ms per frame:")
    for name in rounds[0]:
        values = [each[name] for each in rounds]
        print(f"  {name:10} {statistics.median(values):6.2f}  ({min(values):.2f} to {max(values):.2f})")


async def carry(cluster, files, paths, passes):
    """A task that does nothing, which leaves only the cost of getting frames to a worker."""
    executor = Executor(files, Cluster(cluster.address, files, Folders(files.folder, files.folder)))
    await executor.spread("builtins:len", [], deadline_s=60)
    batches = iter([paths[start : start + 16] for start in range(0, len(paths), 16)] * passes)

    async def lane():
        for batch in batches:
            assert await executor.spread("builtins:len", batch, deadline_s=60) == len(batch)

    await asyncio.gather(*(lane() for _ in range(executor.width)))
    await executor.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="LABD_MODELS may name a folder with yolo11n.pt.")
    parser.add_argument("--frames", type=int, default=240)
    parser.add_argument("--rounds", type=int, default=3)
    options, cores = parser.parse_args(), sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        frames = make_frames(folder / "frames", options.frames)
        print(f"{len(frames)} frames of {statistics.mean(path.stat().st_size for path in frames) / 1000:.0f} kB.")
        postgres = stack.enter_context(run_postgres())
        server = int((postgres.folder / "data/postmaster.pid").read_text().split()[0])
        cache = os.environ.get("LABD_CACHE") or folder / "cache"
        cluster = stack.enter_context(run_dask(folder / "cluster", folder / "dask", LABD_CACHE=cache))
        for core in cores:
            cluster.add_worker(cores=[core])
        on_dask = {
            "scheduler": lambda: cpu_s([cluster.scheduler.pid]),
            "workers": lambda: cpu_s([worker.pid for worker in cluster.workers]),
        }
        shared = {"LABD_MODELS": os.environ.get("LABD_MODELS"), "LABD_CACHE": cache}
        sides, rounds = {}, {"local": [], "dask": []}
        for name, settings in (("local", {}), ("dask", {"dask": cluster.address})):
            served = stack.enter_context(
                serve_no_devices(folder / name, settings, LABD_DATABASE=postgres.new_database(), **shared)
            )
            until(lambda: cluster.joined() == len(cores))
            served.finish({"kind": "media", "files": frames[:32], "detectors": "yolo11n"})  # Loads the model.
            sides[name] = served, served.finish({"kind": "media", "files": frames})
        for number in range(options.rounds):
            detector = {"model": "yolo11n", "name": f"round {number}", "min_confidence": 0.01 + number / 10_000}
            for name, (served, run) in sides.items():
                pid = served.process.pid
                parts = {"daemon": lambda pid=pid: cpu_s([pid]), "postgres": lambda: cpu_s([server], children=True)}
                own = [child.pid for child in psutil.Process(pid).children()]
                parts |= on_dask if name == "dask" else {"workers": lambda own=own: cpu_s(own)}
                rounds[name].append(
                    timed(lambda s=served, r=run, d=detector: s.finish(r.rescore(d)), parts, len(frames))
                )
        ours, theirs = (served.lab.detections(run=run, columns=["detector", *BOXES]) for served, run in sides.values())
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
        print(f"Both gave the same {len(ours)} boxes, bit for bit.")
        for name, own in rounds.items():
            show(f"YOLO11n, {name}", own)

        files = Files(folder / "dask/data/files")
        paths, parts = list(files.every()), {"daemon": lambda: cpu_s([os.getpid()]), **on_dask}
        nothing = [timed(lambda: asyncio.run(carry(cluster, files, paths, 5)), parts, 5 * len(paths)) for _ in range(2)]
        show("No detector, dask", nothing)


if __name__ == "__main__":
    main()
