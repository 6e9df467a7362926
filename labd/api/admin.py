"""Tokens, backups and checks of the store."""

import asyncio
import tempfile
from pathlib import Path
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter
from fastapi import Path as InPath
from fastapi.responses import FileResponse
from pydantic import Field
from starlette.background import BackgroundTask

from labd.api.asking import ADMINISTERS, Document, OptionalId, TheHouse, takes
from labd.api.assets import stored_file
from labd.core.access import NewToken, Role, Token
from labd.core.errors import GoneError, NotFoundError
from labd.core.rigs import Verification
from labd.core.schema import Choice, Schema, validate
from labd.store import backup_leases, model_files, snapshots, tokens, upkeep, verifying

router = APIRouter(prefix="/v1", tags=["administration"], dependencies=[ADMINISTERS])
_NAME = r"^\w[\w .@-]{0,59}$"


class TokenRequest(Schema):
    name: str = Field(pattern=_NAME)
    role: Choice[Role] = "read"


@router.post("/tokens", status_code=201, openapi_extra=takes(TokenRequest))
async def create_token(house: TheHouse, body: Document) -> NewToken:
    asked = validate(TokenRequest, body)
    return await house.database.write(tokens.create, asked.name, asked.role)


@router.get("/tokens")
async def list_tokens(house: TheHouse) -> list[Token]:
    return await house.database.read(tokens.listing)


@router.delete("/tokens/{name}", status_code=204)
async def revoke_token(house: TheHouse, name: Annotated[str, InPath(pattern=_NAME)]) -> None:
    await house.database.write(tokens.revoke, name)


@router.put("/backup/leases/{key}", status_code=204)
async def renew_lease(house: TheHouse, key: UUID) -> None:
    """Defer every deletion of stored files for ten minutes. Send this before taking a snapshot, and then repeat it."""
    await house.database.write(backup_leases.renew_lease, str(key))


@router.delete("/backup/leases/{key}", status_code=204)
async def release_lease(house: TheHouse, key: UUID) -> None:
    await house.database.write(backup_leases.release_lease, str(key))


@router.get("/backup/database", response_class=FileResponse)
async def snapshot(house: TheHouse) -> FileResponse:
    """The whole database at one instant, as a SQLite file."""
    scratch = tempfile.TemporaryDirectory(dir=house.files.incoming)
    try:
        await asyncio.to_thread(snapshots.snapshot, house.database, path := Path(scratch.name) / "snapshot")
    except BaseException:
        scratch.cleanup()
        raise
    return FileResponse(path, media_type="application/vnd.sqlite3", background=BackgroundTask(scratch.cleanup))


@router.get("/backup/files/{sha256}", response_class=FileResponse)
async def file(house: TheHouse, sha256: Annotated[str, InPath(pattern="^[0-9a-f]{64}$")]) -> FileResponse:
    if not await house.database.read(upkeep.in_use, [sha256]):
        is_leased = await house.database.read(backup_leases.has_active_lease)
        async with house.files.at_hand([sha256] if is_leased else []):
            if not (is_leased and house.files.path(sha256).is_file()):
                raise GoneError(f"no frame or asset keeps the file {sha256}")
    return stored_file(house, sha256)


@router.get("/backup/models")
async def list_models(house: TheHouse) -> dict[str, str]:
    """The SHA-256 of each weights, cfg and names file in the models directory, by its name."""
    return await asyncio.to_thread(model_files.hash_model_files, house.folders.models)


@router.get("/backup/models/{name}", response_class=FileResponse)
async def download_model(house: TheHouse, name: str) -> FileResponse:
    paths = await asyncio.to_thread(model_files.list_model_files, house.folders.models)
    if name not in paths:
        raise NotFoundError(f'the models directory has no model file "{name[:100]}"')
    return FileResponse(paths[name], media_type="application/octet-stream")


@router.post("/verify")
async def verify(house: TheHouse, run: OptionalId = None) -> Verification:
    """Read every stored file, or one run's, wherever it is kept, and compare it with its hash."""
    return await asyncio.to_thread(verifying.verify, house.database, house.files, house.bucket, run)
