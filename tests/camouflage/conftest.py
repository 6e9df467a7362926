import shutil

import pytest

from benchmarks import peers
from labd.core.scoring import Folders


@pytest.fixture(scope="session")
def photos(shared_data):
    return shared_data / "camouflage"


@pytest.fixture(scope="session")
def models(shared_data, kept, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    peers.link_yolov4_tiny(shared_data, kept, folder)
    shutil.copyfile(shared_data / "models/yolo11n.pt", folder / "yolo11n.pt")
    return Folders(folder, kept / "detectors")
