"""Uploading files, and fetching stored ones."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import filetype
from fastapi import APIRouter, Query, Request
from fastapi.responses import FileResponse
from starlette.types import Receive, Scope, Send

from labd.api.asking import OPERATES, PRINTABLE, READS, Id, Limit, OptionalId, TheHouse, chunks
from labd.core.assets import MAX_UPLOAD_BYTES, Asset
from labd.core.errors import InvalidError, TooLargeError
from labd.daemon.house import House
from labd.store import assets, upkeep
from labd.store.database import to_the_end
from labd.store.files import Files, lost

router = APIRouter(prefix="/v1/assets", tags=["assets"], dependencies=[READS])
_BYTES = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}
_SHOWN = {"image/jpeg", "image/png", "image/webp"}
"""Anything else is sent as plain bytes, since a browser would run a script in an SVG or HTML file."""


class _StoredFile(FileResponse):
    """It is fetched, if need be, only as it is sent, and cannot be evicted meanwhile."""

    def __init__(self, files: Files, sha256: str, get_file_name: Callable[[str], str] | None) -> None:
        headers = {"ETag": f'"{sha256}"', "X-Content-Type-Options": "nosniff", "Cache-Control": "private, max-age=3600"}
        super().__init__(files.path(sha256), headers=headers, media_type="application/octet-stream")
        self._files, self._sha256 = files, sha256
        self._get_file_name = get_file_name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._files.at_hand([self._sha256]):
            if not self._files.path(self._sha256).is_file():
                raise lost(self._sha256)
            if (kind := filetype.guess_mime(str(self.path))) in _SHOWN:
                self.headers["Content-Type"] = kind
            if self._get_file_name:
                extension = filetype.guess_extension(str(self.path)) or "bin"
                self.headers.update(build_file_name_header(self._get_file_name(extension)))
            await super().__call__(scope, receive, send)


def stored_file(house: House, sha256: str, get_file_name: Callable[[str], str] | None = None) -> FileResponse:
    """Return the file byte for byte. `get_file_name` gives its name for downloads, from the extension of its type."""
    return _StoredFile(house.files, sha256, get_file_name)


def build_file_name_header(file_name: str) -> dict[str, str]:
    """Return the header by which a browser displays a file, and saves it as `file_name`."""
    return {"Content-Disposition": f'inline; filename="{quote(file_name)}"'}


@router.post("", status_code=201, dependencies=[OPERATES], openapi_extra=_BYTES)
async def upload(
    house: TheHouse,
    request: Request,
    name: Annotated[str, Query(max_length=300, pattern=PRINTABLE)],
    directory: Annotated[str | None, Query(max_length=1000, pattern=PRINTABLE)] = None,
) -> Asset:
    """Store the body as a file, which a plan names as `asset:ID`. An image's `directory` helps to find its labels."""
    about = {"directory": directory} if directory else None
    digest = hashlib.sha256()
    declared_bytes = int(request.headers.get("content-length", 0))
    min_free_gb = house.settings.min_free_gb
    with tempfile.NamedTemporaryFile(dir=house.files.incoming, delete=False) as file:
        path = Path(file.name)

        def write_chunk(chunk: bytes) -> None:
            size_bytes = max(declared_bytes, file.tell() + len(chunk))
            if not house.files.allocate(file.fileno(), size_bytes, min_free_gb * 1e9):
                raise TooLargeError(f"{name} does not fit on the daemon's disk above min_free_gb = {min_free_gb:g}")
            digest.update(chunk)
            file.write(chunk)

        try:
            async for chunk in chunks(request, MAX_UPLOAD_BYTES):
                await to_the_end(partial(write_chunk, chunk))
            if not file.tell():
                raise InvalidError(f"{name} is empty")
            file.truncate()
            # `adopt` syncs too, but under `files.guard`, which capture needs and must not wait for.
            await to_the_end(partial(os.fsync, file.fileno()))
            return await to_the_end(partial(_keep, house, path, name, digest.hexdigest(), file.tell(), about))
        finally:
            path.unlink(missing_ok=True)


def _keep(house: House, path: Path, name: str, sha256: str, size: int, about: dict[str, str] | None) -> Asset:
    with house.files.guard:
        house.files.adopt([(path, sha256)])
        with house.database.writing() as db:
            return assets.add(db, name, sha256, size, about=about)


@router.get("")
async def list_assets(house: TheHouse, limit: Limit = 100, before: OptionalId = None) -> list[Asset]:
    return await house.database.read(assets.listing, limit, before)


@router.get("/{asset}")
async def get_asset(house: TheHouse, asset: Id) -> Asset:
    return (await house.database.read(assets.get, [asset]))[0]


@router.get("/{asset}/file", response_class=FileResponse)
async def asset_file(house: TheHouse, asset: Id) -> FileResponse:
    return stored_file(house, (await get_asset(house, asset)).sha256)


@router.delete("/{asset}", status_code=204, dependencies=[OPERATES])
async def delete_asset(house: TheHouse, asset: Id) -> None:
    """Its file stays for as long as a run uses it. What a run made can be deleted only after the run."""
    await to_the_end(partial(upkeep.delete_asset, house.database, house.files, asset))
