from contextlib import closing

import pytest

from labd.store.database import Database
from labd.store.files import Files
from labd.store.migrate import migrate
from tests.store.api import open_api


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        migrate(opened)
        yield opened


@pytest.fixture
def files(tmp_path):
    made = Files(tmp_path / "files")
    made.prepare()
    return made


@pytest.fixture
def api(tmp_path, monkeypatch):
    for name in ("LABD_DATABASE", "LABD_MODELS"):
        monkeypatch.delenv(name, raising=False)
    with open_api(tmp_path / "rig") as opened:
        yield opened
