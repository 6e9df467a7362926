"""What a participant's link opens. It opens nothing else, and no token of the lab's opens this."""

import re
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Path, Request
from fastapi import Response as Reply

from labd.api.asking import COOKIE_PREFIX, Bearer, TheHouse, chunks, takes
from labd.api.session import revoke_session
from labd.core.documents import read_document
from labd.core.schema import validate
from labd.core.studies import Response, Sitting, Trial
from labd.daemon import sittings

Key = Annotated[str, Path(pattern=r"^[0-9a-zA-Z]{16,64}$", description="Made up by the caller, anew for each trial.")]
MOST_BYTES = 2**14


async def _sign_out_browser(request: Request, reply: Reply, bearer: Bearer) -> None:
    """End the lab's session in a participant's browser, where the participant could otherwise use it."""
    if not bearer:  # Another origin cannot send that header, so it cannot sign anyone out.
        return
    await revoke_session(request)
    for name in request.cookies:  # Other rigs on this host have cookies of their own.
        if re.fullmatch(rf"{COOKIE_PREFIX}[0-9a-f]{{8}}", name):
            reply.delete_cookie(name)


router = APIRouter(prefix="/v1/participant", dependencies=[Depends(_sign_out_browser)])


async def _secret(house: TheHouse, bearer: Bearer) -> str:
    secret = bearer.credentials if bearer else ""
    try:
        await house.database.read(sittings.participant, secret)
    except sittings.UnknownLinkError as error:
        raise HTTPException(401, str(error), {"WWW-Authenticate": "Bearer"}) from None
    return secret


Secret = Annotated[str, Depends(_secret)]


@router.get("")
async def sitting(house: TheHouse, secret: Secret) -> Sitting:
    """The bearer token here is the part of a participant's link after its #."""
    return await house.database.read(sittings.sitting, secret)


@router.put("/trials/{key}")
async def start_trial(house: TheHouse, secret: Secret, key: Key) -> Trial:
    """Take the first trial that was never given out. The same key gets the same trial again."""
    await house.database.read(sittings.ready, house, secret)
    return await house.database.write(sittings.start, secret, key)


@router.get("/trials/{key}/image", response_class=Reply)
async def trial_image(house: TheHouse, secret: Secret, key: Key) -> Reply:
    """Not mirrored, and only until the trial is answered."""
    png = await house.database.read(sittings.picture, house, secret, key)
    return Reply(png, media_type="image/png", headers={"Cache-Control": "no-store"})


@router.put("/trials/{key}/response", openapi_extra=takes(Response))
async def respond(house: TheHouse, secret: Secret, key: Key, request: Request) -> Sitting:
    """The first response stands, and can be sent again."""
    body = b"".join([chunk async for chunk in chunks(request, MOST_BYTES)])
    return await house.database.write(sittings.respond, secret, key, validate(Response, read_document(body or b"{}")))
