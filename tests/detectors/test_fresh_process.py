"""What only a new process can show: the libraries act on import, and read their settings once."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from labd.core.scoring import DetectorRequest, Folders
from labd.worker.scoring import describe
from tests.detectors.repositories import REVISION, hub_pages, save_small_detr, serving
from tests.lab import free_port


def watched(root, hub, *models):
    (root / "home").mkdir(exist_ok=True)
    # Nothing inherited: the libraries go quiet by themselves when they see the variables of CI or pytest.
    environment = {"HOME": str(root / "home"), "PATH": os.defpath, "HF_ENDPOINT": hub, "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, Path(__file__).with_name("watched.py"), root, *models]
    done = subprocess.run(command, env=environment, cwd=root / "home", capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    report = json.loads((root / "report.json").read_text())
    assert report["attempts"] == []
    assert list((root / "home").iterdir()) == []
    return report


@pytest.fixture
def closed_hub():
    return f"http://127.0.0.1:{free_port()}"


def test_first_use_has_no_side_effects_and_later_use_is_light(yolo11n, frames, tmp_path, closed_hub):
    shutil.copyfile(frames[0], tmp_path / "frame-1")
    (tmp_path / "frame-2").write_text("no image")
    # A checkpoint that names a missing module, which ultralytics would ask pip for.
    with zipfile.ZipFile(tmp_path / "models/needy.pt", "w") as checkpoint:
        checkpoint.writestr("archive/data.pkl", b"\x80\x02clabd_absent_module\nModel\n.")
        checkpoint.writestr("archive/version", "3\n")
    files = {file.name: file.read_bytes() for file in save_small_detr(tmp_path / "source").iterdir()}
    # As transformers 4 saved it. Left alone, transformers 5 asks the hub about such a backbone.
    old = {"backbone_config": None, "backbone": "test_resnet", "backbone_kwargs": {"out_indices": [1, 2, 3, 4]}}
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | old).encode()
    pages = hub_pages("lab/small", files | {"pytorch_model.bin": b"", "code.py": b""})

    with serving(pages) as (hub, asked):
        first = watched(tmp_path, hub, "yolo11n", "hf:lab/small", "needy.pt")
    assert first["results"][:2] == [[None, True, False], [REVISION, True, False]]
    assert "labd_absent_module" in first["results"][2]
    assert set(asked) == {"/api/models/lab/small", *(f"/lab/small/resolve/{REVISION}/{name}" for name in files)}

    again = watched(tmp_path, closed_hub, "yolo11n")
    assert (again["results"], again["imported"]) == ([[None, True, False]], [])


def test_a_hub_model_seen_before_is_described_offline_without_torch(tmp_path, cache, closed_hub):
    save_small_detr(tmp_path / "cache/huggingface/lab/small" / REVISION)
    describe(DetectorRequest("hf:lab/small", 0.5), Folders(tmp_path / "models", tmp_path / "cache"))
    report = watched(tmp_path, closed_hub, "hf:lab/small", "hf:lab/unseen")
    assert (report["results"][0], report["imported"]) == ([REVISION], [])
    assert report["results"][1].startswith('424 detector "hf:lab/unseen" could not be downloaded')


def test_unsuitable_repositories_are_refused_before_their_weights_are_fetched(tmp_path):
    def config(architecture):
        return {"config.json": json.dumps({"architectures": [architecture]}).encode()}

    pages = {
        **hub_pages("lab/classifier", config("ResNetForImageClassification") | {"model.safetensors": b"0"}),
        **hub_pages("lab/pickled", config("DetrForObjectDetection") | {"pytorch_model.bin": b"0"}),
        **hub_pages("lab/yolo", {"best.pt": b"0"}),
    }
    reasons = {
        "hf:lab/classifier": "is not an object-detection model",
        "hf:lab/pickled": "has no safetensors weights",
        "hf:lab/yolo": "is not a transformers model",
        "hf:lab/absent": "is not on the Hugging Face hub",
    }
    with serving(pages) as (hub, asked):
        results = watched(tmp_path, hub, *reasons)["results"]
    for result, (model, reason) in zip(results, reasons.items(), strict=True):
        assert result.startswith(f'422 detector "{model}" {reason}')
    assert all(path.startswith("/api/") or path.endswith("config.json") for path in asked)


FIRST_INFERENCES = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import numpy as np
from labd.detectors import libraries
libraries.confine(Path(sys.argv[1]))
import openvino as ov, openvino.opset13 as ops
from labd.detectors.openvino_runtime import OpenVinoRuntime

given = ops.parameter([1, 2], ov.Type.f32)
runtime, together = OpenVinoRuntime(ov.Model([ops.relu(given)], [given]), []), threading.Barrier(4)
runtime._compilation(((1, 2),))
sys.setswitchinterval(1e-6)

def first(_):
    together.wait()
    return runtime.run([np.array([[-1, 2]], np.float32)])[0].tolist()

print(list(ThreadPoolExecutor(4).map(first, range(4))))
"""


def test_threads_that_make_a_processs_first_inferences_together_do_not_deadlock(cache):
    for _ in range(5):
        done = subprocess.run(
            [sys.executable, "-c", FIRST_INFERENCES, cache], capture_output=True, text=True, timeout=120
        )
        assert done.stdout.strip() == str([[[0.0, 2.0]]] * 4), done.stderr
