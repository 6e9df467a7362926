"""Write `format_1.tar.xz` with the released code. Run it by hand: `python -m tests.compatibility.generate`."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

RELEASE_COMMIT = "3a01f42"
PACKAGE_DIRECTORY = Path(__file__).parent
REPOSITORY = PACKAGE_DIRECTORY.parent.parent
ARCHIVE = PACKAGE_DIRECTORY / "format_1.tar.xz"
WORK_DIRECTORY = Path("/tmp/labd-format-1")
"""A run's provenance has the paths of the bench's devices, so this path is fixed and identifies no machine or user."""
PROCESS_MODULES = ("labd/daemon/daemon", "labd/worker/scoring", "labd/sim/bench", "labd_migrations/versions/0001_first")
"""One module that only the daemon imports, one for the worker, one for the bench, and the migration."""


def extract_release(destination):
    archive = subprocess.run(["git", "archive", RELEASE_COMMIT], cwd=REPOSITORY, check=True, stdout=subprocess.PIPE)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(destination)
    shutil.copytree(PACKAGE_DIRECTORY, destination / "tests/compatibility")


def run_builder(release_directory, output_directory):
    """Run `build_store` inside the release, ahead of the editable install on every child process's import path."""
    import_path = [release_directory, release_directory / "drivers", release_directory / "migrations"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("LABD_", "PYTHON"))}
    environment["PYTHONPATH"] = os.pathsep.join(map(str, import_path))
    command = [sys.executable, "-m", "tests.compatibility.build_store", WORK_DIRECTORY, output_directory]
    subprocess.run(command, cwd=release_directory, env=environment, check=True)


def assert_release_was_imported(release_directory):
    """Python writes a module's bytecode beside its source, which shows where each process imported it from."""
    for module in map(Path, PROCESS_MODULES):
        bytecode = list(release_directory.glob(f"**/{module.parent}/__pycache__/{module.name}.*.pyc"))
        assert bytecode, f"{module} was not imported from commit {RELEASE_COMMIT}"


def assert_no_local_names(output_directory, local_names):
    for path in output_directory.rglob("*"):
        if path.is_file():
            content = path.read_bytes()
            for name in local_names:
                assert name.encode() not in content, f"{path.relative_to(output_directory)} contains {name!r}"


def strip_metadata(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    with tempfile.TemporaryDirectory(prefix="labd-release-") as temporary_directory:
        release_directory = Path(temporary_directory, "release")
        output_directory = Path(temporary_directory, "output")
        extract_release(release_directory)
        WORK_DIRECTORY.mkdir(mode=0o700)
        try:
            run_builder(release_directory, output_directory)
        finally:
            shutil.rmtree(WORK_DIRECTORY)
        assert_release_was_imported(release_directory)
        assert_no_local_names(output_directory, [temporary_directory, sys.prefix, str(REPOSITORY)])
        # The xz dictionary spans the whole archive, so the copies of one file take the space of one.
        with tarfile.open(ARCHIVE, "w:xz", preset=9) as tar:
            tar.add(output_directory, ".", filter=strip_metadata)
    print(f"Wrote {ARCHIVE.name}: {ARCHIVE.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
