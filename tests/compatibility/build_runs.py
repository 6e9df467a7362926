"""Fill a daemon of the released code with runs. Each run's name is its key in the tests."""

import time

import psutil

from labd.daemon.scoring_lane import TURN_S
from tests.compatibility.inputs import PHOTO_SIZE, SCENE_CENTERS, compute_box
from tests.lab import soon, until

STRONG = "strong.weights"
WEAK = "weak.weights"
PHYSICAL_DEFAULTS = {"cameras": "lifecam", "frames": 1, "seed": 1, "detectors": STRONG}
SCENE_SWEEP = PHYSICAL_DEFAULTS | {"scene": "desk", "sweep": {"level": [55, 70]}, "repeats": 6}
CHECK_INTERVAL_STEPS = 4


def submit_paused(served, plan):
    """Store a run that has only what was pinned at submission."""
    run = served.lab.submit(plan | {"start_at": soon(30)}).pause()
    assert not run.started_at, run


def add_completed_and_paused(served, plan):
    submit_paused(served, plan | {"name": f"paused {plan['name']}"})
    return served.finish(plan)


def add_twin_runs(served, inputs):
    """Add a capture, its twin, and the runs that render at the camera's resolution."""
    conditions = [
        {"color": "warm-white", "level": [0, 40, 70]},
        {"color": ["saturated-red", "lime", "blue"], "level": 70},
    ]
    capture = served.finish(
        PHYSICAL_DEFAULTS | {"name": "capture", "conditions": conditions, "frames": 2, "order": "listed"}
    )
    twin = add_completed_and_paused(served, {"name": "twin", "kind": "twin", "run": capture.id})
    rendered = {"kind": "digital", "twin": twin.id, "frames": 1, "seed": 1}
    sweep = {"level": 50, "patch": "sticker"}
    served.finish(
        rendered | {"name": "digital twin", "patches": inputs / "sticker.png", "sweep": sweep, "detectors": STRONG}
    )

    # `strong` has the lower detector id, so SQLite's index returns this run's detectors in the opposite order.
    plan = {"name": "two detectors", "sweep": {"level": [55, 70]}, "detectors": [WEAK, STRONG]}
    two_detectors = served.finish(PHYSICAL_DEFAULTS | plan)
    served.finish({"name": "swapped counterpart", "kind": "digital", "imitate": two_detectors.id, "method": "plain"})

    plan = {"name": "lux target", "sweep": {"lux": 15}, "frames": 2, "cameras": ["lifecam", "ausdom"]}
    lux_target = served.finish(PHYSICAL_DEFAULTS | plan)
    counterpart = {"kind": "digital", "imitate": lux_target.id, "camera": "lifecam"}
    add_completed_and_paused(served, counterpart | {"name": "matched counterpart", "method": "matched"})
    served.finish(counterpart | rendered | {"name": "twin counterpart", "method": "twin"})
    served.finish(PHYSICAL_DEFAULTS | {"name": "deleted images", "sweep": {}, "frames": 2, "keep_frames": 1})


def add_file_runs(served, inputs):
    """Add media, digital and photosim runs, and return the photosim run."""
    labeled = {"truth": inputs / "labels.json", "detectors": STRONG}
    media = {"name": "media", "kind": "media", "files": inputs / "photos", "factors": inputs / "factors.csv"}
    add_completed_and_paused(served, media | labeled).annotate(tags=["pilot", "größe"], notes="Two lines,\n'quoted'.")
    served.finish({"name": "resized", "kind": "media", "files": inputs / "photos/photo-0.jpg", "resize": 32})

    conditions = [
        {"patch": ["none", "noise", "grey", "sticker"], "target": "cup", "rotation_z": 20, "rotation_y": 30},
        {"patch": "sticker", "brightness_gain": 0.7, "contrast_gain": 1.2, "saturation_gain": 0.8, "hue_shift": 15},
        {"patch": "none", "lowpass": 5},
        {"patch": "none", "lowpass_cycles": 6},
        {"patch": "none", "colors": 4},
    ]
    digital = {"name": "digital", "kind": "digital", "image": inputs / "photos/photo-1.png", "seed": 1}
    add_completed_and_paused(served, digital | labeled | {"patches": inputs / "sticker.png", "conditions": conditions})

    background = {"file": inputs / "background.png", "near": {"y": 44, "height": 16}, "far": {"y": 24, "height": 12}}
    photosim = {
        "name": "photosim",
        "kind": "photosim",
        "figure": inputs / "figure.png",
        "backgrounds": background,
        "resize": PHOTO_SIZE[0],
        "spacing": 1.5,
        "patterns": ["original", "mean", {"file": inputs / "sticker.png"}],
        "detectors": STRONG,
        "min_confidence": 0.01,
        "seed": 1,
    }
    return add_completed_and_paused(served, photosim)


def add_patch_runs(served, inputs):
    """Add a completed patch run, and one that is paused in training with a checkpoint."""
    plan = {
        "kind": "patch",
        "method": "local",
        "target": "person",
        "detector": STRONG,
        "images": inputs / "photos",
        "truth": inputs / "labels.json",
        "resolution_px": 16,
        "size_percent": 50,
        "seed": 1,
    }
    served.finish(plan | {"name": "patch", "steps": 5})
    run = served.lab.submit(plan | {"name": "paused patch", "steps": 30})
    until(lambda: "training" in run.refresh().provenance)
    assert not run.pause().assets, "training ended before the pause; run the generator again"


def add_video_run(served, inputs):
    return served.finish(
        {"name": "cancelled rescore", "kind": "media", "files": inputs / "clip.mp4", "detectors": STRONG}
    )


def cancel_rescore(served, run):
    """Cancel a rescore of `run` while the worker is suspended, so that at most its first batches are scored."""
    run.rescore(WEAK)
    [worker] = psutil.Process(served.process.pid).children()
    worker.suspend()
    try:
        run.cancel()
        time.sleep(TURN_S + 1)
    finally:
        worker.resume()


def add_scene(served):
    run = served.finish(PHYSICAL_DEFAULTS | {"name": "scene picture", "sweep": {}})
    [frame] = served.lab.frames(run=run).itertuples()
    size = (frame.frame_width, frame.frame_height)
    objects = [{"class": label, "box": compute_box(center, size)} for label, center in SCENE_CENTERS.items()]
    view = {"frame": frame.frame, "objects": objects}
    served.lab.scenes.save("desk", {"cameras": {"lifecam": view}})
    served.lab.scenes.save("desk", {"cameras": {"lifecam": view | {"pixels_per_cm": 5.6}}})


def add_manual_run(served):
    patches = ["noise-7cm", "local-7cm", "none"]
    plan = {"name": "manual", "manual": {"patch": patches, "target": "cup"}, "sweep": {"level": 60}, "repeats": 2}
    run = served.lab.submit(SCENE_SWEEP | plan)
    for patch in patches:
        served.reach(run, "waiting")
        assert f"patch = {patch}" in run.message, run
        served.bench.control.place(None if patch == "none" else patch, at=(41, 18.5))
        run.confirm()
    served.finish(run)
    served.http.put("/v1/rigs/bench/setup", json={"values": {}}).raise_for_status()


def submit_past_first_check(served, name):
    """Return a running sweep that has both checked and unchecked `ok` trials."""
    run = served.lab.submit(SCENE_SWEEP | {"name": name})
    until(lambda: run.refresh().progress.steps_ok > CHECK_INTERVAL_STEPS)
    return run


def wait_until_idle(served, run):
    until(lambda: not served.lab.rig().run)
    until(lambda: run.refresh().progress.scorings_done == run.progress.scorings)


def add_interrupted_runs(served):
    """Add a cancelled sweep, a paused one, and one during which the camera moves, with its counterpart."""
    wait_until_idle(served, submit_past_first_check(served, "cancelled").cancel())
    wait_until_idle(served, submit_past_first_check(served, "paused physical").pause())
    run = submit_past_first_check(served, "nudged")
    served.bench.control.fire("camera_nudged", camera="lifecam")
    served.finish(run)
    served.finish({"name": "nudged counterpart", "kind": "digital", "imitate": run.id, "method": "plain"})
