import tarfile

import pytest

from tests.compatibility.generate import ARCHIVE
from tests.compatibility.record import Record


@pytest.fixture(scope="session")
def released_directory(tmp_path_factory):
    """The extracted archive. Tests copy from it and never change it."""
    directory = tmp_path_factory.mktemp("format-1")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture(scope="session")
def record(released_directory):
    return Record.load(released_directory / "record.json")
