"""One uploaded file as label files: itself, or what it holds if it is a zip."""

import io
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from labd.core.errors import InvalidError, TooLargeError

MAX_ENTRIES = 100_000
MAX_BYTES = 128 * 2**20
SUFFIXES = {".json", ".xml", ".txt", ".names", ".labels", ".yaml", ".yml"}


def is_label_file(path: str) -> bool:
    """By name. macOS puts a hidden `._NAME` beside each file that it zips."""
    file = PurePosixPath(path)
    return file.suffix.lower() in SUFFIXES and not file.name.startswith(".")


def unpack_uploads(uploads: Sequence[tuple[str, bytes]]) -> dict[str, bytes]:
    """Return the label files of several named uploads. Uploads that share a name each get a numbered directory."""
    files: dict[str, bytes] = {}
    name_counts = Counter(name for name, _ in uploads)
    for number, (name, data) in enumerate(uploads, 1):
        prefix = f"(upload {number})/" if name_counts[name] > 1 else ""
        for path, content in unpack(prefix + name, data).items():
            if files.setdefault(path, content) != content:
                raise InvalidError(f"{path} is in two uploads with different contents; keep one")
    return files


def unpack(name: str, data: bytes) -> dict[str, bytes]:
    """A zip's files come as `NAME/PATH`, so that several uploads can be read together."""
    too_large = TooLargeError(f"{name}: label files may have {MAX_BYTES // 2**20} MiB in all; send fewer")
    if not data.startswith((b"PK\3\4", b"PK\5\6")):
        if len(data) > MAX_BYTES:
            raise too_large
        return {name: data}
    # Counted by their signatures, since opening the zip builds an object for each, whatever number it declares.
    if data.count(b"PK\1\2") > MAX_ENTRIES:
        raise TooLargeError(f"{name}: a zip may have {MAX_ENTRIES:,} entries; leave out the images, or split it")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = [entry for entry in archive.infolist() if is_label_file(entry.filename.replace("\\", "/"))]
            if len({entry.header_offset for entry in archive.infolist()}) < len(archive.infolist()):
                raise ValueError("two entries overlap")
            if sum(entry.file_size for entry in entries) > MAX_BYTES:
                raise too_large
            files = {f"{name}/{entry.filename}": _read(archive, entry) for entry in entries}
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError) as error:
        raise InvalidError(f"{name}: this zip cannot be read ({error}); zip the files again") from None
    if len(files) < len(entries):
        raise InvalidError(f"{name}: this zip has two files of the same path; zip the files again")
    if not files:
        raise InvalidError(f"{name}: this zip has no label file; they end in {', '.join(sorted(SUFFIXES))}")
    return files


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.flag_bits & 1:
        raise ValueError("it has a password")
    # zipfile sets no bound on what the other methods unpack at once.
    if entry.compress_type not in {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError("it is compressed by another method than deflate")
    with archive.open(entry) as stream:
        return stream.read(entry.file_size + 1)
