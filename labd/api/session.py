"""A browser trades its token for a cookie, so that images and links work and no script holds the token."""

import asyncio

from fastapi import APIRouter, Request, Response

from labd.api.asking import Caller, Session, Who, cookie_name, read_session, signer
from labd.daemon.daemon import Daemon
from labd.daemon.sessions import SESSION_S

router = APIRouter(prefix="/v1/session", tags=["session"])


@router.get("")
async def whoami(who: Who) -> Caller:
    return who


@router.post("")
async def sign_in(request: Request, response: Response, who: Who) -> Caller:
    daemon: Daemon = request.app.state.daemon
    await revoke_session(request)
    session = Session(id=await asyncio.to_thread(daemon.sessions.create_session), token_name=who.name)
    value = signer(daemon).dumps(session.model_dump())
    secure = request.url.scheme == "https"
    response.set_cookie(cookie_name(daemon), value, SESSION_S, httponly=True, samesite="strict", secure=secure)
    return who


@router.delete("", status_code=204)
async def sign_out(request: Request, response: Response, _: Who) -> None:
    await revoke_session(request)
    response.delete_cookie(cookie_name(request.app.state.daemon))


async def revoke_session(request: Request) -> None:
    """Invalidate the cookie of `request`, and every copy of it."""
    daemon: Daemon = request.app.state.daemon
    if session := read_session(request, daemon):
        await asyncio.to_thread(daemon.sessions.delete_session, session.id)
