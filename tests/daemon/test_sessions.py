"""Browser sessions, against the app in process."""

import os
from contextlib import asynccontextmanager, closing

import httpx

from labd.api.app import create_app
from labd.daemon.config import load
from labd.daemon.daemon import Daemon
from labd.daemon.sessions import SessionStore


@asynccontextmanager
async def open_client(directory):
    (directory / "labd.toml").write_text('name = "desk"\ndata = "data"')
    with closing(Daemon(load(directory / "labd.toml"))) as daemon:
        transport = httpx.ASGITransport(create_app(daemon))
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            yield client, daemon.admin_token


async def sign_in(client, token, headers=None):
    """Return the headers of a request that has only the new cookie."""
    reply = await client.post("/v1/session", headers={"Authorization": f"Bearer {token}", **(headers or {})})
    client.cookies.clear()
    return {"Cookie": reply.headers["set-cookie"].partition(";")[0], "X-Labd": "test"}


async def get_statuses(client, *sessions):
    return [(await client.get("/v1/session", headers=headers)).status_code for headers in sessions]


async def test_signing_out_invalidates_only_that_cookie_also_after_a_restart(tmp_path):
    async with open_client(tmp_path) as (client, token):
        first = await sign_in(client, token)
        second = await sign_in(client, token)
        assert await get_statuses(client, first, second) == [200, 200]
        assert (await client.delete("/v1/session", headers=first)).status_code == 204
        assert await get_statuses(client, first, second) == [401, 200]
    async with open_client(tmp_path) as (client, _):
        assert await get_statuses(client, first, second) == [401, 200]


async def test_signing_in_again_invalidates_the_replaced_cookie(tmp_path):
    async with open_client(tmp_path) as (client, token):
        first = await sign_in(client, token)
        second = await sign_in(client, token, first)
        assert await get_statuses(client, first, second) == [401, 200]


async def test_a_participant_request_ends_the_session_only_if_it_has_an_authorization_header(tmp_path):
    async with open_client(tmp_path) as (client, token):
        session = await sign_in(client, token)
        await client.get("/v1/participant", headers=session)
        assert await get_statuses(client, session) == [200]
        await client.get("/v1/participant", headers=session | {"Authorization": "Bearer revoked-link"})
        assert await get_statuses(client, session) == [401]


def test_creating_a_session_deletes_expired_sessions(tmp_path):
    store = SessionStore(tmp_path)
    expired = store.create_session()
    [file] = tmp_path.iterdir()
    os.utime(file, (0, file.stat().st_mtime - 31 * 24 * 3600))
    current = store.create_session()
    store.create_session()
    assert (store.has_session(expired), store.has_session(current)) == (False, True)
