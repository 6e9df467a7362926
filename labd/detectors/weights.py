"""Weight files in the lab's models folder."""

import hashlib
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from labd.core.errors import ConflictError, InvalidError, UnavailableError
from labd.core.scoring import Folders, Identity
from labd.detectors import cache
from labd.labels.text import about, decode

_TIMEOUT_S = 5


def listing(models: Path) -> list[str]:
    """Comparing a name with this, not joining paths, is what keeps it from reaching outside the folder."""
    return sorted(file.name for file in models.glob("*") if file.is_file())


def download(addresses: Sequence[str], file: Path, sha256: str | None = None) -> None:
    """From the first address that has it. Without a hash to check, it must at least be a torch archive."""
    import httpx  # Slow to import, and a model that is already here must be described at once.

    for address in addresses:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with (
                tempfile.TemporaryDirectory(dir=file.parent, prefix=".download-") as scratch,
                httpx.stream("GET", address, follow_redirects=True, timeout=_TIMEOUT_S) as response,
            ):
                if not response.is_success:
                    raise OSError(f"HTTP {response.status_code}")
                draft = Path(scratch, file.name)
                with draft.open("w+b") as stream:
                    stream.writelines(response.iter_bytes())
                    stream.seek(0)
                    # A network's sign-in page also comes with a 200, and would pass for the model from then on.
                    if sha256 is None and stream.read(2) != b"PK":
                        raise OSError("the reply is not a weights file")
                    if sha256 and hashlib.file_digest(stream, "sha256").hexdigest() != sha256:
                        raise OSError(f"the reply's SHA-256 is not {sha256}")
                    os.fsync(stream.fileno())
                draft.replace(file)
                return
        except (httpx.HTTPError, OSError) as error:
            failure = error
    raise UnavailableError(
        f'"{file.name}" could not be downloaded ({failure}); fetch {" or ".join(addresses)} and put it in {file.parent}'
    ) from failure


def fetch_pinned(address: str, file: Path, cache_directory: Path) -> None:
    """Download `file` if it is missing. The first download pins its SHA-256 in `FILE.sha256`, as `sha256sum` would."""
    pin_file = file.with_name(f"{file.name}.sha256")
    pinned = None
    if pin_file.is_file():
        if not (match := re.match(r"\s*([0-9a-f]{64})\b", decode(pin_file.read_bytes()).lower())):
            raise InvalidError(f"{pin_file} does not start with a SHA-256; correct it, or delete it")
        pinned = match[1]
    if not file.is_file():
        download([address], file, pinned)
        if pinned is None:
            pin_file.write_text(f"{cache.sha256(file, cache_directory)}  {file.name}\n")
    elif pinned and (actual := cache.sha256(file, cache_directory)) != pinned:
        raise InvalidError(
            f"{file} has the SHA-256 {actual}, but {pin_file.name} pins {pinned}; "
            f"delete {file.name} to download it again, or delete {pin_file.name} to accept it"
        )


def class_names(file: Path, count: int, model: str) -> list[str]:
    """From `file`, a line for each class. Darknet's `coco.names` beside it will do for a model with 80 classes."""
    if not file.is_file() and count == 80 and file.with_name("coco.names").is_file():
        file = file.with_name("coco.names")
    if not file.is_file():
        raise InvalidError(f'detector "{model}" does not name its classes; list them, one to a line, in {file}')
    with about(file.name):
        names = [line.strip() for line in decode(file.read_bytes()).strip().splitlines()]
    if len(names) != count:
        raise InvalidError(f'detector "{model}" has {count} classes, but {file.name} lists {len(names)}; correct it')
    return names


def check(file: Path, sha256: object, identity: Identity, folders: Folders) -> None:
    """Cheap enough for every task."""
    if not file.is_file() or cache.sha256(file, folders.cache) != sha256:
        raise changed(identity.model, identity.weights_sha256)


def content(file: Path, sha256: str) -> bytes:
    """The very bytes that were hashed, whatever happens to the file meanwhile."""
    if hashlib.sha256(read := file.read_bytes()).hexdigest() != sha256:
        raise changed(file.name, sha256)
    return read


def changed(model: str, pinned_sha256: str) -> ConflictError:
    return ConflictError(
        f'detector "{model}": its files have changed or gone since the plan was accepted; '
        f"put back the weights whose SHA-256 is {pinned_sha256}, or submit the plan again"
    )
