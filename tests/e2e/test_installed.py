"""The wheel, away from the checkout."""

import inspect
import os
import subprocess
import sys

import pytest
from PIL import Image

from labd.client import Lab, Run, studies
from tests.conftest import ROOT
from tests.lab import NO_DOWNLOADS


def test_a_command_starts_without_the_libraries_that_are_slow_to_import():
    check = (
        "import sys, labd.cli.main; print(*{'numpy', 'pandas', 'cv2', 'matplotlib', 'sqlalchemy'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout.strip() == ""
    )


def test_a_notebook_can_show_the_signature_of_each_of_the_clients_methods():
    for owner in (Lab, Run, *(each for each in vars(studies).values() if inspect.isclass(each))):
        for method in vars(owner).values():
            if inspect.isfunction(method) and method.__module__.startswith("labd.client"):
                assert inspect.signature(method).parameters


@pytest.mark.timeout(600)
def test_the_demo_runs_from_a_wheel_and_says_so_when_it_must_use_another_detector(tmp_path, kept):
    site = tmp_path / "site"
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", site, ROOT]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {
        *("bin", "labd", "labd_drivers", "labd_migrations")
    }
    own = {"PYTHONPATH": site, "LABD_CACHE": kept / "detectors", "XDG_STATE_HOME": tmp_path, "LABD_DATABASE": "unused:"}
    inherited = {name: value for name, value in os.environ.items() if name != "LABD_MODELS"}
    # The model hub is within reach, and the home of yolo11n is not.
    environment = inherited | own | NO_DOWNLOADS | dict.fromkeys(["NO_PROXY", "no_proxy"], "huggingface.co,hf.co")
    done = subprocess.run([site / "bin/labd", "demo"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "uses hf:facebook/detr-resnet-50 instead" in done.stdout
    assert done.stdout.count(" warm-white ") == 3
    assert "labd sim labd-demo" in done.stdout
    with Image.open(tmp_path / "labd-demo/confidence.png") as figure:
        assert figure.width > 1000
