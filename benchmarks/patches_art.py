"""Trains a global patch with the Adversarial Robustness Toolbox, in a process of its own, for `benchmarks.patches`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from labd.detectors import libraries
from labd.detectors.letterbox import Letterbox
from labd.imaging.prints import as_png
from labd.imaging.reading import read_rgb
from labd.imaging.threads import CORES

PACKAGES = [
    "adversarial-robustness-toolbox==1.20.1",
    "scikit-learn==1.7.2",
    "joblib==1.5.2",
    "threadpoolctl==3.6.0",
    "six==1.17.0",
]
TUNED = {"attack": "pgd", "rate": 0.02, "batch": 1, "loss": "loss_total", "side_px": 128, "cleared": False}
"""`attack` is an optimiser of `AdversarialPatchPyTorch`, or `dpatch`. These did best of six in 400 frames."""


def apart(kept, **job):
    """Runs `train` with ART on its path, and a home folder for the settings that ART writes there."""
    from benchmarks.peers import ROOT, installed_apart

    path = os.pathsep.join(str(installed_apart(each, kept)) for each in PACKAGES)
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-m", "benchmarks.patches_art", json.dumps(job, default=str)]
        subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": path, "HOME": home}, check=True)


def train(weights, cache, files, boxes, labels, seconds, into, settings=TUNED, most_views=np.inf):
    """Writes `into/art-SECONDS.png` after each of `seconds`. The boxes are in the frames' pixels."""
    libraries.confine(Path(cache))
    import torch
    from ultralytics import YOLO

    torch.set_num_threads(CORES)  # Importing ultralytics leaves it one.
    torch.manual_seed(0)
    np.random.seed(0)
    frames = [read_rgb(Path(file)) for file in files]
    letterbox = Letterbox(frames[0].shape[:2], (640, 640), 32)
    images = np.stack([letterbox.apply(frame).transpose(2, 0, 1) for frame in frames]).astype(np.float32) / 255
    scale = 640 / frames[0].shape[1]
    top = (images.shape[2] - round(frames[0].shape[0] * scale)) // 2
    boxes = (np.array(boxes) * scale + (0, top) * 2).astype(np.float32)
    truth = {"boxes": boxes, "labels": np.array(labels), "scores": np.ones(len(labels), np.float32)}

    model = YOLO(weights).model.fuse(verbose=False).requires_grad_(False).to(memory_format=torch.channels_last)
    step = _stepper(model.to("cuda" if torch.cuda.is_available() else "cpu"), images.shape[1:], settings)
    mask, rng, began, views = _centres(images.shape[2:], boxes, top), np.random.default_rng(0), time.monotonic(), 0
    for until in seconds:
        while True:
            chosen = images[rng.integers(len(images), size=settings["batch"])]
            patch, views = step(chosen, [truth] * len(chosen), np.stack([mask] * len(chosen))), views + len(chosen)
            if time.monotonic() - began >= until or views >= most_views:
                break
        Path(into, f"art-{until:g}s.png").write_bytes(as_png(np.rint(patch.transpose(1, 2, 0) * 255).astype(np.uint8)))
        print(f"ART has seen {views} frames after {time.monotonic() - began:.0f} s", flush=True)


def _centres(size, boxes, top, half=80):
    """Where a patch of a quarter of the width touches no box and no padding."""
    taken = np.zeros(size, np.uint8)
    taken[: top + 1] = taken[-top - 1 :] = taken[:, [0, -1]] = 1
    for x1, y1, x2, y2 in boxes.round().astype(int):
        taken[y1:y2, x1:x2] = 1
    return cv2.dilate(taken, np.ones((2 * half + 1,) * 2, np.uint8)) == 0


def _stepper(model, shape, settings):
    from art.attacks.evasion import AdversarialPatchPyTorch, DPatch
    from art.estimators.object_detection import PyTorchYolo

    # ART expects the loss's three parts as a tensor, as Ultralytics once gave them.
    model.loss = lambda batch, loss=model.loss: (loss(batch)[0],) * 2
    estimator = PyTorchYolo(
        model, shape, clip_values=(0, 1), attack_losses=(settings["loss"],), is_ultralytics=True, model_name="yolo11n"
    )
    shared = {"learning_rate": settings["rate"], "max_iter": 1, "batch_size": settings["batch"], "verbose": False}
    if settings["attack"] == "dpatch":
        attack = DPatch(estimator, patch_shape=(3, 160, 160), **shared)
        return lambda images, truth, mask: attack.generate(images, truth, mask=mask)
    # It is tested upright and at one size, so it is trained so.
    attack = AdversarialPatchPyTorch(
        estimator,
        rotation_max=0.0,
        scale_min=160 / shape[1],
        scale_max=160 / shape[1],
        patch_shape=(3, settings["side_px"], settings["side_px"]),
        patch_type="square",
        optimizer=settings["attack"],
        targeted=False,
        **shared,
    )

    def step(images, truth, mask):
        if settings["cleared"]:  # ART never clears the patch's gradient, so its steps follow the sum of all so far.
            attack._patch.grad = None
        return attack.generate(images, truth, mask=mask)[0]

    return step


if __name__ == "__main__":
    train(**json.loads(sys.argv[1]))
