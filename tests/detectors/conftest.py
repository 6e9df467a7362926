import shutil

import cv2
import pytest

from labd.core.scoring import Folders
from labd.detectors import libraries


@pytest.fixture(scope="session")
def cache(kept):
    """Also confines the libraries, which the tests import for their reference results."""
    libraries.confine(kept / "detectors")
    return kept / "detectors"


@pytest.fixture
def folders(tmp_path, cache):
    (tmp_path / "models").mkdir()
    return Folders(tmp_path / "models", cache)


@pytest.fixture
def yolo11n(shared_data, folders):
    return shutil.copyfile(shared_data / "models/yolo11n.pt", folders.models / "yolo11n.pt")


@pytest.fixture(scope="session")
def photos(shared_data):
    return sorted((shared_data / "coco/images").glob("*.jpg"))[:20]


@pytest.fixture(scope="session")
def frames(photos, tmp_path_factory):
    """720p and 1080p in turn, stored as the daemon stores them: with no extension."""
    folder = tmp_path_factory.mktemp("frames")
    for index, size in enumerate([(1280, 720), (1920, 1080)] * 3):
        (folder / str(index)).write_bytes(cv2.imencode(".jpg", cv2.resize(cv2.imread(photos[index]), size))[1])
    return sorted(folder.iterdir())
