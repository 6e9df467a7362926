import shutil

import pytest

from benchmarks import peers
from labd.core.scoring import Folders
from labd.detectors import libraries


@pytest.fixture(scope="session")
def weights(shared_data, kept, tmp_path_factory):
    folders = Folders(tmp_path_factory.mktemp("models"), kept / "detectors")
    libraries.confine(folders.cache)
    for name in ("yolo11n.pt", "yolov5n.onnx", "yolov5n.torchscript"):
        shutil.copyfile(shared_data / "models" / name, folders.models / name)
    peers.link_yolov4_tiny(shared_data, kept, folders.models)
    return folders


@pytest.fixture(scope="session")
def portrait(shared_data):
    """A woman with an umbrella, 481 × 640."""
    return shared_data / "coco/images/000000000036.jpg"
