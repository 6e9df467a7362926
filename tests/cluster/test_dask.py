"""A real Dask scheduler and worker processes, which cannot read the daemon's folder."""

import shutil
import signal

import pandas as pd
import pytest

from labd.core.scoring import Folders
from labd.daemon.cluster import Cluster
from labd.daemon.executor import Executor, WorkerLostError
from labd.store.files import Files
from tests.cluster.servers import hosts_of, run_dask
from tests.lab import edit_settings, serve_no_devices, until

DETECTOR = "yolo11n"
BOXES = ["file", "label", "confidence", "x1", "y1", "x2", "y2"]


@pytest.fixture(scope="module")
def lab(tmp_path_factory, shared_data, kept):
    """A daemon that is set to use the cluster, and what its local worker made of the same plans before that."""
    folder, cache = tmp_path_factory.mktemp("dask"), kept / "detectors"
    (folder / "desk/data/models").mkdir(parents=True)
    shutil.copy(shared_data / "models/yolo11n.pt", folder / "desk/data/models")
    photos = sorted((shared_data / "coco/images").glob("*.jpg"))[:28]
    plans = {
        "media": {"kind": "media", "files": photos, "resize": 320},
        "digital": {"kind": "digital", "image": photos[0], "sweep": {"hue_shift": [0, 40, 80]}},
    }
    with (
        run_dask(folder / "cluster", folder / "desk", LABD_CACHE=cache) as cluster,
        serve_no_devices(folder / "desk", {"simulated": True, "speed": 20}, LABD_CACHE=cache) as served,
    ):
        local = {kind: served.finish(plan | {"detectors": [DETECTOR]}) for kind, plan in plans.items()}
        served.stop()
        edit_settings(served.settings, dask=cluster.address)
        served.start()
        yield served, cluster, plans, local


def test_a_rescore_waits_for_workers_survives_a_killed_one_and_gives_the_local_workers_rows(lab):
    served, cluster, plans, local = lab
    run = served.finish(plans["media"]).rescore(DETECTOR)
    until(lambda: "has no workers" in (run.refresh().message or ""))
    run.pause()
    cluster.add_worker(KILLED_AT_FRAME="2")
    cluster.add_worker()
    until(lambda: cluster.joined() == 2)
    assert {host for each in (cluster.scheduler, *cluster.workers) for host in hosts_of(each)} == {"127.0.0.1"}
    served.finish(run.resume())
    assert [worker.poll() for worker in cluster.workers] == [-signal.SIGKILL, None]
    ours, theirs = (served.lab.detections(run=each, columns=BOXES) for each in (local["media"], run))
    assert len(ours) > 500
    pd.testing.assert_frame_equal(theirs, ours, check_exact=True)


def test_a_digital_sweep_is_rendered_and_scored_there_as_here(lab):
    served, cluster, plans, local = lab
    if not cluster.workers:
        cluster.add_worker()
    run = served.finish(plans["digital"] | {"detectors": [DETECTOR]})
    for table, columns in (("frames", ["hue_shift", "luma"]), ("detections", ["hue_shift", *BOXES[1:]])):
        ours, theirs = (served.lab.table(table, columns, run=each) for each in (local["digital"], run))
        pd.testing.assert_frame_equal(theirs, ours, check_exact=True)


def test_a_lost_scheduler_stalls_runs_which_can_be_cancelled_or_go_on_when_it_is_back(lab):
    served, cluster, plans, _ = lab
    if not cluster.workers:
        cluster.add_worker()
    doomed = served.lab.submit(plans["digital"] | {"sweep": {"hue_shift": {"from": 0, "to": 180, "count": 1000}}})
    until(lambda: doomed.refresh().progress.steps_ok)
    cluster.stop()
    until(lambda: "does not answer" in (doomed.refresh().message or ""))
    assert (doomed.state, doomed.cancel().state) == ("stalled", "cancelled")
    run = served.reach(served.lab.submit(plans["digital"]), "stalled")
    cluster.start_scheduler()
    cluster.add_worker()
    assert served.finish(run).progress.steps_ok == 3


async def test_a_task_that_hangs_is_given_up_and_ends_its_worker(lab, tmp_path):
    _, cluster, _, _ = lab
    if not cluster.workers:
        cluster.add_worker()
        until(cluster.joined)
    files = Files(tmp_path)
    executor = Executor(files, Cluster(cluster.address, files, Folders(tmp_path, tmp_path)))
    try:
        with pytest.raises(WorkerLostError):
            await executor.spread("time:sleep", 600, deadline_s=4)  # Time enough for it to begin.
    finally:
        await executor.close()
    until(lambda: cluster.workers[-1].poll() == 1)
