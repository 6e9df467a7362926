import shutil

import pytest

from tests.lab import serve_bench


@pytest.fixture
def served(tmp_path):
    with serve_bench(tmp_path / "bench", speed=20) as started:
        yield started


@pytest.fixture(scope="module")
def shared_bench(tmp_path_factory, kept):
    """For tests that leave the bench as they found it."""
    environment = {"LABD_CACHE": kept / "detectors"}
    with serve_bench(tmp_path_factory.mktemp("shared") / "bench", environment, speed=20) as started:
        yield started


@pytest.fixture(scope="module")
def scoring_bench(shared_bench, shared_data):
    """The same, with real weights."""
    (models := shared_bench.folder / "data/models").mkdir(exist_ok=True)
    shutil.copyfile(shared_data / "models/yolo11n.pt", models / "yolo11n.pt")
    return shared_bench
