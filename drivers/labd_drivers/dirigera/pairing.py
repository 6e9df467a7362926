"""Trades a press of the hub's action button for a token, and pins the certificate that the hub shows meanwhile."""

import asyncio
import base64
import hashlib
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing

import httpx

from labd_drivers import keys
from labd_drivers.device import SetupError
from labd_drivers.dirigera.api import Api, Credentials
from labd_drivers.dirigera.light import DirigeraSettings, survey
from labd_drivers.hub import Bulb

BUTTON_S = 60


async def pair(settings: DirigeraSettings, ask_for_press: Callable[[], None], wait_s: float = BUTTON_S) -> None:
    """Save a new token as `settings.credentials`, which is left as it was unless that succeeds."""
    await keys.save(settings.credentials, lambda: _new_token(settings, ask_for_press, wait_s))


async def paired_lights(settings: DirigeraSettings) -> Sequence[Bulb]:
    api = Api.paired("pairing", settings.host, settings.port, settings.credentials, settings.timeout_s)
    async with aclosing(api):
        return (await survey(api))[0]


async def _new_token(settings: DirigeraSettings, ask_for_press: Callable[[], None], wait_s: float) -> Credentials:
    verifier = secrets.token_urlsafe(96)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
    query = {
        "audience": "homesmart.local",
        "response_type": "code",
        "code_challenge": challenge,
        "code_challenge_method": "S256",
    }
    async with aclosing(Api("pairing", settings.host, settings.port, None, settings.timeout_s)) as api:
        code = _text(api, await api.send("GET", "/oauth/authorize", params=query), "code")
        form = {"code": code, "name": "labd", "grant_type": "authorization_code", "code_verifier": verifier}
        ask_for_press()
        deadline = time.monotonic() + wait_s
        while (reply := await api.exchange("POST", "/oauth/token", data=form)).status_code == httpx.codes.FORBIDDEN:
            if time.monotonic() >= deadline:
                raise SetupError(f"{api.label} saw no press of its action button in {wait_s:g} s; pair again")
            await asyncio.sleep(1)
        return Credentials(_text(api, api.body(reply), "access_token"), api.fingerprint or "")


def _text(api: Api, body: object, name: str) -> str:
    if isinstance(body, dict) and isinstance(text := body.get(name), str) and text:
        return text
    raise SetupError(f"{api.label} sent no {name}; check that it is a DIRIGERA hub")
