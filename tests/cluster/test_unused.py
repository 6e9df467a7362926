"""Neither extra is installed or imported unless the settings ask for it."""

import re
import sys
import tomllib

import pytest
from PIL import Image

from labd.core.errors import InvalidError
from labd.daemon import config
from tests.conftest import ROOT
from tests.lab import serve_no_devices

EXTRAS = {"boto3", "botocore", "s3transfer", "dask", "distributed"}


def test_the_base_install_asks_for_neither():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert EXTRAS.isdisjoint(re.match(r"[\w-]+", each)[0] for each in needed)


def test_a_daemon_and_its_worker_import_neither(tmp_path):
    Image.new("RGB", (64, 48)).save(tmp_path / "a.png")
    with serve_no_devices(tmp_path, PYTHONPROFILEIMPORTTIME=1) as served:
        served.finish({"kind": "media", "files": tmp_path / "a.png"})
        assert served.http.post("/v1/verify").json()["files"] == 1
    imported = set(re.findall(r"import time:.*\| +([\w.]+)", served.log()))
    assert {"labd.store.spool", "labd.imaging.containers"} <= imported  # The daemon's, and the worker's.
    assert EXTRAS.isdisjoint(imported)


@pytest.mark.parametrize(
    ("extra", "module", "lines"),
    [
        ("dask", "distributed", 'dask = "127.0.0.1:1"'),
        ("s3", "boto3", '[s3]\nendpoint = "http://127.0.0.1:1"\nbucket = "abc"\naccess_key = "a"\nsecret_key = "b"'),
    ],
)
def test_a_setting_whose_extra_is_missing_says_what_to_install(tmp_path, monkeypatch, extra, module, lines):
    monkeypatch.setitem(sys.modules, module, None)
    (path := tmp_path / "labd.toml").write_text(f'name = "a"\n{lines}')
    with pytest.raises(InvalidError, match=rf"pip install '.\[{extra}\]'"):
        config.load(path)
