"""A run on a faulty bench, with its daemon or worker killed at random moments."""

import random
import time
from contextlib import suppress

import psutil

from labd.client import LabdError
from tests.audit import mislabelled
from tests.lab import serve_bench, until

COLORS, LEVELS, FRAMES = ["warm-white", "lime"], [45, 75], 2


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def soak(folder, environment, steps, kills, faults, calm_share=0.0, speed=20, seed=1, report=lambda line: None):
    """The last `calm_share` of the steps has no kill. Returns what the daemon and its worker used through those."""
    chance = random.Random(seed)
    plan = {
        "sweep": {"color": COLORS, "level": LEVELS},
        "repeats": steps // 4,
        "frames": FRAMES,
        "detectors": "yolo11n",
    }
    due = sorted(chance.randrange(round(steps * (1 - calm_share)) - 5) for _ in range(kills))
    used, workers_killed = [], 0
    with serve_bench(folder, environment, speed=speed, faults=faults, seed=seed) as served:
        run = served.lab.submit(plan | {"cameras": "lifecam"})
        while not run.finished_at:
            time.sleep(chance.uniform(0, 0.4))
            with suppress(LabdError):  # It is starting, and may be killed again before it has.
                run.refresh()
            daemon = psutil.Process(served.process.pid)
            assert served.process.poll() is None, served.log()
            if due and run.progress.steps_ok >= due[0]:
                for worker in daemon.children() if chance.random() < 0.3 else []:
                    with suppress(psutil.NoSuchProcess):
                        worker.kill()
                    workers_killed += 1
                    time.sleep(chance.uniform(0, 0.3))
                orphans = daemon.children()
                served.kill()
                until(lambda orphans=orphans: not any(map(alive, orphans)), 20)
                served.start(wait=chance.random() < 0.8)
                report(f"killed at step {due.pop(0)}")
            elif not due and run.progress.steps_ok > steps * (1 - calm_share):
                both = [daemon, *daemon.children()]
                used.append([(one.memory_info().rss / 1e6, one.num_threads(), one.num_fds()) for one in both])

        until(served.answers)  # The last kill may have come after the run's end.
        assert (run.state, due) == ("completed", []), run
        trials, frames = served.lab.trials(run=run), served.lab.frames(run=run)
        assert sorted(trials[trials.status == "ok"].step) == list(range(1, steps + 1))
        assert frames.groupby("step").size().tolist() == [FRAMES] * steps
        assert set(served.lab.detections(run=run).frame) == set(frames.frame)
        assert run.progress.scorings_done == len(frames)
        checked = served.http.post("/v1/verify").json()
        assert (checked["missing"], checked["corrupt"], checked["files"] >= len(frames)) == ([], [], True)
        assert mislabelled(served, run) == []
        fired = len(served.bench.truth().faults)
        report(
            f"{trials.status.value_counts().to_dict()}; {fired} faults, {kills} kills, {workers_killed} worker kills"
        )
    return used
