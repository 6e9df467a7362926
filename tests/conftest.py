import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.postgres import programs, run_postgres

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared_data():
    """Public photos and weights that are not part of the repository."""
    folder = Path(os.environ.get("LABD_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the test data (see docs/development.md)")
    return folder


@pytest.fixture(scope="session")
def kept():
    """A folder that outlasts the test run, for things that are slow to fetch or convert."""
    folder = ROOT / ".cache" / "tests"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        pytest.skip("needs a Postgres server (Debian: postgresql)")
    with run_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/labd.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def with_yolo(shared_data, kept, tmp_path):
    """The environment of a daemon that has real weights."""
    (tmp_path / "models").mkdir()
    shutil.copyfile(shared_data / "models/yolo11n.pt", tmp_path / "models/yolo11n.pt")
    return {"LABD_MODELS": tmp_path / "models", "LABD_CACHE": kept / "detectors"}


def pytest_collection_modifyitems(items):
    """The slow folders go first, so that no core is left idle at the end."""
    items.sort(key=lambda item: item.path.parent.name not in {"e2e", "web", "patches", "cluster", "digital"})


def pytest_collection_finish():
    """A full collection would go through torch and every other library, and stop a test for longer than a deadline."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr}"
    return report
