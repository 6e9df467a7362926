"""What routes take from a request: the daemon, the caller, ids and bodies."""

import asyncio
import secrets
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Path, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from itsdangerous import BadData, URLSafeTimedSerializer
from pydantic import BaseModel

from labd.core.access import ADMIN, RANK
from labd.core.documents import MAX_BYTES, read_document
from labd.core.errors import TooLargeError
from labd.daemon.daemon import Daemon
from labd.daemon.house import House
from labd.daemon.sessions import SESSION_S
from labd.store import tokens

COOKIE_PREFIX = "labd-"
LARGEST_ID = 2**53
PRINTABLE = r"^[^\x00-\x1f]+$"
Id = Annotated[int, Path(ge=1, le=LARGEST_ID)]
OptionalId = Annotated[int | None, Query(ge=1, le=LARGEST_ID)]
Limit = Annotated[int, Query(ge=1, le=10_000)]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def _daemon(request: Request) -> Daemon:
    daemon: Daemon = request.app.state.daemon
    return daemon


TheDaemon = Annotated[Daemon, Depends(_daemon)]


async def _house(daemon: TheDaemon) -> House:
    return daemon.house


TheHouse = Annotated[House, Depends(_house)]


class Caller(BaseModel):
    name: str
    role: str


def signer(daemon: Daemon) -> URLSafeTimedSerializer:
    return URLSafeTimedSerializer(daemon.admin_token, salt="labd revocable session")


def cookie_name(daemon: Daemon) -> str:
    """Cookies are shared by all the ports of a host, so each rig has its own."""
    return f"{COOKIE_PREFIX}{zlib.crc32(daemon.house.name.encode()):08x}"


class Session(BaseModel):
    id: str
    token_name: str


def read_session(request: Request, daemon: Daemon) -> Session | None:
    """Return the session in the cookie of `request`, unless it is invalid, expired or signed out."""
    try:
        session = Session(**signer(daemon).loads(request.cookies.get(cookie_name(daemon), ""), SESSION_S))
    except BadData:
        return None
    return session if daemon.sessions.has_session(session.id) else None


async def identify(request: Request, daemon: TheDaemon, bearer: Bearer) -> Caller:
    database, name, token = daemon.house.database, None, None
    if bearer:
        name = ADMIN if secrets.compare_digest(bearer.credentials.encode(), daemon.admin_token.encode()) else None
        token = None if name else await database.read(tokens.find, bearer.credentials)
    # A page on another port of this host would send the cookie too, but cannot add a header.
    elif (request.method == "GET" or "x-labd" in request.headers) and (session := read_session(request, daemon)):
        name = session.token_name
        token = await database.read(tokens.named, name) if name != ADMIN else None
    if name == ADMIN or token:
        return Caller(name=token.name, role=token.role) if token else Caller(name=ADMIN, role=ADMIN)
    detail = "this token is unknown or revoked" if bearer else 'send a token, as "Authorization: Bearer TOKEN"'
    raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


Who = Annotated[Caller, Depends(identify)]


def _needs(role: str) -> Callable[..., Awaitable[str]]:
    async def caller(who: Who) -> str:
        if RANK[who.role] < RANK[role]:
            raise HTTPException(403, f'the token "{who.name}" has the role {who.role}, and this needs {role}')
        return who.name

    return caller


READS, OPERATES, ADMINISTERS = (Depends(_needs(role)) for role in ("read", "operate", ADMIN))
Operator = Annotated[str, OPERATES]


async def chunks(request: Request, most_bytes: int) -> AsyncIterator[bytes]:
    too_large = TooLargeError(f"this request's body may have at most {most_bytes / 2**20:g} MiB")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    received = 0
    async for chunk in request.stream():
        if (received := received + len(chunk)) > most_bytes:
            raise too_large
        yield chunk


async def _document(request: Request, _: Operator) -> dict[str, Any]:
    """YAML or JSON, whatever the content type says, since curl's default is neither. Read only for a known caller."""
    body = b"".join([chunk async for chunk in chunks(request, MAX_BYTES)])
    return await asyncio.to_thread(read_document, body or b"{}")


Document = Annotated[dict[str, Any], Depends(_document)]
BODIES: list[type[BaseModel]] = []


def takes(*models: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI description of a body that is read as a `Document`."""
    BODIES.extend(models)
    schema = {"anyOf": [{"$ref": f"#/components/schemas/{model.__name__}"} for model in models]}
    return {"requestBody": {"content": {kind: {"schema": schema} for kind in ("application/json", "application/yaml")}}}
