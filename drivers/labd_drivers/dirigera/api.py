"""HTTPS to the hub, whose certificate no public authority has signed. It is known by its fingerprint instead."""

import asyncio
import hashlib
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx

from labd_drivers import keys
from labd_drivers.device import DeviceError, SetupError

_KEEP_ALIVE_S = 2
"""Shorter than servers keep an idle connection, so that none is reused just as it closes."""


@dataclass(frozen=True)
class Credentials:
    token: str = field(repr=False)
    fingerprint: str
    """The SHA-256 of the certificate that the hub showed at pairing."""

    def usable(self) -> bool:
        return bool(re.fullmatch("[!-~]+", self.token) and re.fullmatch("[0-9a-f]{64}", self.fingerprint))


class Api:
    """With no `credentials`, which is for pairing, the first certificate that is shown becomes the pinned one."""

    def __init__(self, label: str, host: str, port: int, credentials: Credentials | None, timeout_s: float) -> None:
        self.label = f"{label}: the hub at {host}"
        self.fingerprint = credentials.fingerprint if credentials else None
        self._pair_again = f"pair again with `labd pair dirigera {host}`"
        self._timeout_s = timeout_s
        self._client = httpx.AsyncClient(
            base_url=httpx.URL(scheme="https", host=host, port=port, path="/v1"),
            headers={"Authorization": f"Bearer {credentials.token}"} if credentials else None,
            verify=self._pinning_context(),
            timeout=None,
            limits=httpx.Limits(keepalive_expiry=_KEEP_ALIVE_S),
            trust_env=False,
        )

    @classmethod
    def paired(cls, label: str, host: str, port: int, credentials: Path, timeout_s: float) -> Api:
        key = keys.load(Credentials, credentials, label, f"labd pair dirigera {host}")
        return cls(label, host, port, key, timeout_s)

    async def exchange(self, method: str, path: str, **request: Any) -> httpx.Response:
        if self._client.is_closed:
            raise DeviceError(f"{self.label} is closed; open it first")
        try:
            async with asyncio.timeout(self._timeout_s):
                return await self._client.request(method, path, **request)
        except TimeoutError:
            raise DeviceError(
                f"{self.label} did not answer in {self._timeout_s:g} s; check its power and network"
            ) from None
        except (httpx.RequestError, OSError) as error:
            reason = str(error) or "the connection broke"
            raise DeviceError(f"{self.label} cannot be reached ({reason}); check its address and power") from None

    def body(self, response: httpx.Response) -> Any:
        """The JSON of a successful reply, or None if it has none. No error quotes it, since it might hold a token."""
        asked = f"{response.request.method} {response.request.url.path}"
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise SetupError(f"{self.label} refuses our token; {self._pair_again}")
        if not response.is_success:
            raise self.trouble(f"answered {asked} with {response.status_code}")
        try:
            return response.json() if response.content and response.request.method != "PATCH" else None
        except ValueError:
            raise self.trouble(f"sent a garbled reply to {asked}") from None

    async def send(self, method: str, path: str, **request: Any) -> Any:
        return self.body(await self.exchange(method, path, **request))

    def trouble(self, what: str) -> DeviceError:
        return DeviceError(f"{self.label} {what}; if that goes on, restart it")

    async def aclose(self) -> None:
        await self._client.aclose()

    def _pinning_context(self) -> ssl.SSLContext:
        accept = self._accept

        class Pinned(ssl.SSLObject):
            # Part of the handshake, so that no byte of a request can go to another party.
            def do_handshake(self) -> None:
                super().do_handshake()
                accept(self.getpeercert(binary_form=True) or b"")

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.sslobject_class = Pinned
        return context

    def _accept(self, certificate: bytes) -> None:
        shown = hashlib.sha256(certificate).hexdigest()
        self.fingerprint = self.fingerprint or shown
        if shown != self.fingerprint:
            raise SetupError(
                f"{self.label} shows another certificate than at pairing (SHA-256 {shown}), so nothing was sent to "
                f"it. Make sure that this address is still your hub's, and then {self._pair_again}"
            )
