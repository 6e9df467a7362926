"""Backups, checks of the files, and deleting."""

import pandas as pd
import pytest

from labd.client import LabdError
from labd.client.backup import back_up
from labd.core.places import file_path
from tests.lab import serve_bench, serve_no_devices

PLAN = {"sweep": {"level": [55, 70]}, "frames": 2, "cameras": "lifecam"}


def test_a_backup_made_during_a_run_restores_whole_into_postgres_and_back_into_sqlite(tmp_path, postgres, with_yolo):
    backup = tmp_path / "backup"
    with serve_bench(tmp_path / "bench", with_yolo, speed=20) as served:
        run = served.finish(PLAN | {"detectors": "yolo11n"})
        going = served.under_way(PLAN | {"repeats": 500})
        served.lab.submit({"sweep": {}}).cancel().delete()
        assert served.cli("backup", backup).returncode == 0
        going.cancel()
        assert back_up(served.lab.connection, backup).files
        tables = {name: served.lab.table(name, run=run) for name in ("trials", "frames", "detections")}
        with pytest.raises(LabdError, match="neither empty"):
            back_up(served.lab.connection, tmp_path)

    def check(served):
        for name, table in tables.items():
            pd.testing.assert_frame_equal(served.lab.table(name, run=run.id), table)
        assert all(served.lab.image_bytes(frame) for frame in served.lab.frames().frame)
        assert back_up(served.lab.connection, backup).fetched == 0

    with serve_no_devices(tmp_path / "new", LABD_DATABASE=postgres.new_database()) as served:
        with pytest.raises(LabdError, match="backup of another database"):
            back_up(served.lab.connection, backup)
        served.stop()
        assert served.cli("restore", backup, "--config", served.settings).returncode == 0
        assert [path.name for path in (tmp_path / "new").rglob("*.pt")] == ["yolo11n.pt"]
        served.start()
        check(served)
        served.stop()
        assert "already holds" in served.cli("restore", backup, "--config", served.settings).stderr

        del served.environment["LABD_DATABASE"]
        assert "belong to another database" in served.cli("serve", "--config", served.settings, "--port", 0).stderr
        assert served.cli("restore", backup, "--config", served.settings).returncode == 0
        served.start()
        check(served)
        (tmp_path / "a.jpg").write_bytes(served.lab.image_bytes(tables["frames"].frame[0]))
        assert served.finish({"kind": "media", "files": tmp_path / "a.jpg"}).id == going.id + 2


def test_verify_names_bad_files_and_deleting_frees_the_disk(served):
    first, second = served.finish(PLAN), served.finish(PLAN)
    files = served.folder / "data/files"
    assert "match their hashes" in served.cli("verify").stdout
    corrupt, missing = served.lab.frames(run=first).sha256[:2]
    file_path(files, corrupt).write_bytes(b"rot")
    file_path(files, missing).unlink()
    found = served.cli("verify")
    assert (found.returncode, found.stdout.splitlines()) == (1, [f"missing {missing}", f"corrupt {corrupt}"])
    assert served.cli("verify", second.id).returncode == 0

    assert served.cli("delete", first.id, input="n\n").returncode == 1
    assert served.cli("delete", first.id, "--yes").returncode == 0
    assert served.cli("delete", second.id, "--frames", input="y\n").returncode == 0
    assert list(files.glob("??/*")) == []
    assert served.lab.frames().run.tolist() == [second.id] * 4
