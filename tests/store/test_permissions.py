import stat
from contextlib import closing
from pathlib import Path

from labd.daemon.config import load
from labd.daemon.daemon import Daemon
from labd.store.permissions import restrict_store


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_an_existing_store_with_an_external_sqlite_file_becomes_private(tmp_path):
    (tmp_path / "data/files").mkdir(parents=True)
    database_directory = tmp_path / "databases"
    database_directory.mkdir()
    database_files = [database_directory / name for name in ("lab[1].db", "lab[1].db.format-0001.20270101T000000.bak")]
    unrelated_file = database_directory / "lab[1].db.txt"
    for file in (*database_files, unrelated_file):
        file.touch()
        file.chmod(0o644)
    for directory in (tmp_path / "data", tmp_path / "data/files", database_directory):
        directory.chmod(0o755)
    (tmp_path / "labd.toml").write_text(f'name = "desk"\ndata = "data"\ndatabase = "sqlite:///{database_files[0]}"')

    with closing(Daemon(load(tmp_path / "labd.toml"))):
        log_files = [database_directory / f"lab[1].db-{suffix}" for suffix in ("wal", "shm")]
        assert [get_mode(file) for file in (*database_files, *log_files)] == [0o600] * 4
    assert [get_mode(tmp_path / name) for name in ("data", "data/files")] == [0o700, 0o700]
    assert (get_mode(database_directory), get_mode(unrelated_file)) == (0o755, 0o644)


def test_a_chmod_failure_is_returned_with_its_path(tmp_path, monkeypatch):
    def refuse_chmod(path, mode):
        raise PermissionError(1, "Operation not permitted", str(path))

    tmp_path.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "chmod", refuse_chmod)
        assert [error.filename for error in restrict_store(tmp_path, None)] == [str(tmp_path)]
