import hashlib
import pkgutil
from contextlib import closing

import pytest

from labd.core.errors import InvalidError, UnavailableError
from labd.core.scoring import DetectorRequest
from labd.daemon import errands, intake
from labd.daemon.config import load
from labd.daemon.daemon import Daemon
from labd.detectors import darknet, hub, libraries, yolo
from labd.detectors.weights import fetch_pinned
from labd.worker.scoring import describe
from tests.detectors.repositories import serving

REQUEST = DetectorRequest("yolo11n", 0.01)


def test_a_built_in_name_is_downloaded_once(shared_data, folders, monkeypatch):
    weights = (shared_data / "models/yolo11n.pt").read_bytes()
    with serving({"/weights": weights}) as (address, asked):
        monkeypatch.setitem(yolo.ADDRESSES, "yolo11n", f"{address}/weights")
        assert describe(REQUEST, folders) == describe(REQUEST, folders)
    assert asked == ["/weights"]
    assert {file.name: file.read_bytes() for file in folders.models.iterdir()} == {
        "yolo11n.pt": weights,
        "yolo11n.pt.sha256": f"{hashlib.sha256(weights).hexdigest()}  yolo11n.pt\n".encode(),
    }


def test_a_file_or_a_download_that_differs_from_the_first_download_is_refused(folders):
    file = folders.models / "yolo11n.pt"
    with serving({"/first": b"PK first", "/second": b"PK second"}) as (address, _):
        fetch_pinned(f"{address}/first", file, folders.cache)
        file.write_bytes(b"PK second")
        with pytest.raises(InvalidError, match=r"delete yolo11n\.pt\.sha256 to accept it"):
            describe(REQUEST, folders)
        file.unlink()
        with pytest.raises(UnavailableError, match=f"SHA-256 is not {hashlib.sha256(b'PK first').hexdigest()}"):
            fetch_pinned(f"{address}/second", file, folders.cache)
    assert not file.exists()


@pytest.mark.parametrize("content", ["", "not a hash", "abc123  yolo11n.pt"])
def test_an_invalid_pin_file_is_refused(yolo11n, folders, content):
    (folders.models / "yolo11n.pt.sha256").write_text(content)
    with pytest.raises(InvalidError, match="does not start with a SHA-256"):
        describe(REQUEST, folders)


async def test_a_dry_run_requests_no_weights_and_names_the_missing_detectors(tmp_path, cache, monkeypatch):
    async def run_inline(task, *arguments, deadline_s):
        return pkgutil.resolve_name(task)(*arguments)

    monkeypatch.setenv("LABD_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("LABD_CACHE", str(cache))
    (tmp_path / "labd.toml").write_text(
        'name = "desk"\nmin_free_gb = 0\n[cameras.camera]\ndriver = "uvc"\ndevice = "absent"'
    )
    plan = {"sweep": {}, "frames": 1, "keep_frames": 0, "detectors": ["yolo11n", "yolov4-tiny", "hf:lab/absent"]}
    with serving({}) as (address, requested_paths), closing(Daemon(load(tmp_path / "labd.toml"))) as daemon:
        monkeypatch.setitem(yolo.ADDRESSES, "yolo11n", address)
        for name in darknet.OFFICIAL:
            monkeypatch.setitem(darknet.OFFICIAL, name, ("0" * 64, address))
        monkeypatch.setattr(hub, "_fetch", lambda repository, *_: requested_paths.append(repository))
        monkeypatch.setattr(daemon.house.executor, "run", run_inline)
        forecast = await errands.dry_run(daemon, plan)
        assert forecast.notes[-1].startswith("Submitting this plan downloads yolo11n, yolov4-tiny, hf:lab/absent.")
        with pytest.raises(UnavailableError, match="without yolo11n, and a dry run downloads nothing"):
            await errands.dry_run(
                daemon, {"kind": "patch", "method": "global", "images": ["asset:1"], "detectors": "yolo11n"}
            )
        assert requested_paths == []
        with pytest.raises(UnavailableError, match="HTTP 404"):
            await intake.submit(daemon.house, plan, "admin")


@pytest.mark.parametrize(
    ("pages", "withheld_bytes", "reason"),
    [({}, 0, "HTTP 404"), ({"/w": b"<html>Sign in"}, 0, "not a weights file"), ({"/w": b"PK"}, 9, "complete message")],
)
def test_a_failed_download_says_what_to_do_and_leaves_nothing(folders, monkeypatch, pages, withheld_bytes, reason):
    with serving(pages, withheld_bytes) as (address, _):
        monkeypatch.setitem(yolo.ADDRESSES, "yolo11n", f"{address}/w")
        with pytest.raises(UnavailableError, match=f"{reason}.*fetch {address}/w and put it in {folders.models}"):
            describe(REQUEST, folders)
    assert not list(folders.models.iterdir())


def test_every_built_in_name_is_one_that_ultralytics_publishes(cache):
    with libraries.building():
        from ultralytics.utils.downloads import GITHUB_ASSETS_STEMS

    assert set(yolo.ADDRESSES) <= GITHUB_ASSETS_STEMS
