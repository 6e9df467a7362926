"""Two rigs share Postgres and SeaweedFS. Both daemons and the store are killed. It fails if anything is lost."""

import argparse
import hashlib
import os
import shutil
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg

from labd.core.settings import S3
from labd.store.bucket import OWNER_SUFFIX, Bucket
from labd.store.database import Database
from tests.audit import mislabelled
from tests.cluster.servers import hosts_of, kill, run_seaweed
from tests.lab import serve_bench, until
from tests.postgres import run_postgres

PLAN = {"sweep": {"level": [50, 55, 65, 70]}, "frames": 2, "cameras": "lifecam"}
STEPS = 4
COPIES_GB = 0.0001
NAMED = "SELECT sha256 FROM frames WHERE kept"


class Lab:
    def __init__(self, rigs, plan):
        self.rigs, self.plan, self.runs = rigs, plan, {name: [] for name in rigs}

    def other(self, name):
        return next(served for own, served in self.rigs.items() if own != name)

    def keep_busy(self):
        """Each rig is given its work through the other's daemon."""
        for name in self.rigs:
            while len(self.other(name).lab.runs("queued", rig=name)) < 1:
                self.runs[name].append(self.other(name).lab.submit(self.plan | {"rig": name}))

    def go_on(self, steps):
        self.keep_busy()
        goals = {name: steps_of(self.rigs[name]) + steps for name in self.rigs}
        until(lambda: time.sleep(0.3) or all(steps_of(self.rigs[name]) >= goal for name, goal in goals.items()))


def steps_of(served):
    return sum(run.progress.steps_ok for run in served.lab.runs(rig=served.folder.name))


def on_disk(served):
    return sum(path.stat().st_size for path in served.folder.glob("data/files/??/*"))


def kill_daemon(lab, name):
    victim, other = lab.rigs[name], lab.other(name)
    lab.go_on(1)
    victim.kill()
    until(lambda: not other.lab.rig(name).up)
    before = steps_of(other)
    until(lambda: time.sleep(0.3) or steps_of(other) > before)
    victim.start()
    print(f"Killed the daemon of {name}: the other showed it as down, and went on capturing.")


def kill_store(lab, store, outage_s):
    """One daemon is killed meanwhile, with files in its spool."""
    before, began = {name: steps_of(served) for name, served in lab.rigs.items()}, time.monotonic()
    kill(store.process)
    kill_daemon(lab, "right")
    while time.monotonic() - began < outage_s:
        lab.keep_busy()
        assert not [run for run in lab.other(None).lab.runs("stalled") if run.progress.steps_ok < STEPS]
        time.sleep(1)
    for name, served in lab.rigs.items():
        made, status = steps_of(served) - before[name], served.lab.rig()
        assert made and status.spooled >= 2 * made and status.bucket_trouble
        away_s = time.monotonic() - began
        print(f"With the store killed for {away_s:.0f} s, {name} made {made} steps and spooled {status.spooled} files.")
    began = time.monotonic()
    store.start()
    for runs in lab.runs.values():
        for run in runs:
            if run.refresh().state == "queued" and not run.started_at:
                run.cancel()
    until(
        lambda: time.sleep(0.5) or not any(rig.spooled or rig.bucket_trouble for rig in lab.other(None).lab.rigs()), 180
    )
    print(f"Both spools were empty {time.monotonic() - began:.0f} s after the store was started again.")


def audit(lab, bucket, keys, url):
    frames = 0
    for name, served in lab.rigs.items():
        for run in lab.runs[name]:
            if run.refresh().state == "cancelled":
                continue
            served.finish(run)
            assert sorted(served.lab.trials(run=run, status="ok").step) == list(range(1, STEPS + 1))
            assert mislabelled(served, run) == []
            own = served.lab.frames(run=run)
            assert len(served.lab.frame_metrics(run=run)) == len(own) == 2 * STEPS
            for frame, sha256 in zip(own.frame, own.sha256, strict=True):
                assert hashlib.sha256(lab.other(name).lab.image_bytes(frame)).hexdigest() == sha256
            frames += len(own)
    until(lambda: time.sleep(0.5) or not any(served.lab.rig().spooled for served in lab.rigs.values()))
    with psycopg.connect(url) as db:
        named = {sha256 for (sha256,) in db.execute(NAMED)}
    assert keys() == named, "the bucket must hold every frame, and nothing else"
    assert all(bucket.digest(sha256) == sha256 for sha256 in named)
    until(lambda: all(on_disk(served) <= COPIES_GB * 1e9 for served in lab.rigs.values()))
    assert lab.other(None).cli("verify").returncode == 0
    print(f"Every step has one ok trial, and each of {frames} frames its true label, its scoring and its image.")
    print(f"The bucket holds exactly the {len(named)} files that the database names, and the disks are within bounds.")
    for run in lab.other(None).lab.runs(limit=1000):
        lab.other(run.rig).lab.run(run.id).delete()
    until(lambda: time.sleep(0.5) or not (keys() or any(on_disk(served) for served in lab.rigs.values())))
    print("Deleting each run through the other rig's daemon emptied the bucket and both disks.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="LABD_MODELS may name a folder with yolo11n.pt.")
    parser.add_argument("--weed", default="weed", help="SeaweedFS's program")
    parser.add_argument("--outage", type=float, default=60, help="in seconds")
    options = parser.parse_args()
    if not (weed := shutil.which(options.weed)):
        parser.error("SeaweedFS is needed: micromamba create -p DIR -c conda-forge seaweedfs; then --weed DIR/bin/weed")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(run_postgres()).new_database()
        store = stack.enter_context(run_seaweed(Path(weed).absolute(), folder / "weed"))
        assert hosts_of(store.process) == {"127.0.0.1"}
        bucket = Bucket(S3(**store.settings), stack.enter_context(closing(Database(url))))
        bucket._client.create_bucket(Bucket="frames")

        def keys():
            pages = bucket._client.get_paginator("list_objects_v2").paginate(Bucket="frames")
            names = {each["Key"].rpartition("/")[2] for page in pages for each in page.get("Contents", [])}
            return {name for name in names if not name.endswith(OWNER_SUFFIX)}

        environment = {"LABD_DATABASE": url} | {name: os.environ.get(name) for name in ("LABD_MODELS", "LABD_CACHE")}
        settings = {"s3": store.settings, "copies_gb": COPIES_GB}
        rigs = {
            name: stack.enter_context(serve_bench(folder / name, environment, settings, speed=1, seed=seed))
            for seed, name in enumerate(("left", "right"), 1)
        }
        lab = Lab(rigs, PLAN | {"detectors": "yolo11n"})
        kill_daemon(lab, "left")
        until(keys)
        kill_store(lab, store, options.outage)
        audit(lab, bucket, keys, url)


if __name__ == "__main__":
    main()
