"""Sends pytradfri's commands through an aiocoap context of our own.

pytradfri's transport takes a refusal with an empty body for success, has no pacing, and logs new keys.
"""

import asyncio
import importlib.util
import json
import logging
import socket
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import aiocoap
from aiocoap.transports.tinydtls import FatalDTLSError
from aiocoap.util import hostportjoin
from pytradfri.command import Command

from labd_drivers.device import DeviceError, SetupError
from labd_drivers.tradfri.credentials import Credentials

_KEY_ALERTS = {20, 51, 80, 115}
"""The DTLS alerts for a wrong key or an unknown identity."""
_BACK_OFF_GAPS = 5


def _is_real_error(record: logging.LogRecord) -> bool:
    """Drop the traceback that aiocoap logs when a reply arrives just as its request is cancelled or times out."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.InvalidStateError))


logging.getLogger("coap.blockwise-requester").addFilter(_is_real_error)


class KeyRefusedError(SetupError):
    """The gateway does not know this identity, or has another key for it."""


@dataclass
class _Line:
    """The one connection to a gateway, which stops answering if it is sent more than a request at a time."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    free_at: float = 0
    users: int = 0
    context: Any = None
    base_uri: str = ""
    credentials: Credentials | None = None
    # aiocoap holds a DTLS session weakly, so without this each garbage collection costs a handshake.
    last_response: Any = None

    async def hang_up(self) -> None:
        context, self.context = self.context, None
        if context:
            # aiocoap trips over a connection whose socket never opened.
            with suppress(AttributeError):
                await context.shutdown()
        self.last_response = None


_lines: weakref.WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], _Line] = weakref.WeakValueDictionary()


class Gateway:
    """One user's hold on a gateway. Without `credentials` it speaks plain CoAP."""

    def __init__(self, label: str, host: str, credentials: Credentials | None, gap_s: float, timeout_s: float) -> None:
        if credentials and importlib.util.find_spec("DTLSSocket") is None:
            raise SetupError(
                f"{label}: a Tradfri gateway needs the package DTLSSocket; install a C compiler, autoconf and "
                "automake, then run `pip install DTLSSocket==0.1.19`"
            )
        self.label = f"{label}: the gateway at {host}"
        self._host = host
        self._credentials = credentials
        self._gap_s = gap_s
        self._timeout_s = timeout_s
        self._line = _lines.setdefault((asyncio.get_running_loop(), host), _Line())
        self._line.users += 1
        self._closed = False

    async def send(self, command: Command[Any]) -> Any:
        """The JSON body of a successful reply, or None if it has no body."""
        line = self._line
        async with line.turn:
            await asyncio.sleep(line.free_at - time.monotonic())
            if self._closed:
                raise DeviceError(f"{self.label} is closed; open it first")
            try:
                response = await self._exchange(command)
            except BaseException:
                # After a time-out the session may be dead for good. After a cancellation, aiocoap would go on
                # retransmitting, and the old command could land on top of a newer one.
                await line.hang_up()
                raise
            finally:
                line.free_at = time.monotonic() + self._gap_s
        if response.code == aiocoap.UNAUTHORIZED:
            raise self._key_refused()
        if not response.code.is_successful():
            raise self.trouble(f"answered {command.method.upper()} /{command.path_str} with {response.code}")
        try:
            return json.loads(response.payload) if response.payload else None
        except ValueError:
            raise self.garbled(command) from None

    def garbled(self, command: Command[Any]) -> DeviceError:
        """The body is left out of the message, since it might hold a key."""
        return self.trouble(f"sent a garbled reply to {command.method.upper()} /{command.path_str}")

    def trouble(self, what: str) -> DeviceError:
        """Bad replies are the first sign of overload, so this also holds back the next request."""
        self._line.free_at = time.monotonic() + _BACK_OFF_GAPS * self._gap_s
        return DeviceError(f"{self.label} {what}; if that goes on, stop other programs that use it, or restart it")

    async def aclose(self) -> None:
        if not self._closed:
            self._closed = True
            self._line.users -= 1
            if not self._line.users:
                await self._line.hang_up()

    async def _exchange(self, command: Command[Any]) -> Any:
        line = self._line
        if line.credentials != self._credentials:
            await line.hang_up()
        handshaking = line.last_response is None and self._credentials is not None
        try:
            async with asyncio.timeout(self._timeout_s):
                if line.context is None:
                    await self._connect()
                request = aiocoap.Message(
                    code=aiocoap.Code[command.method.upper()],
                    uri=f"{line.base_uri}/{command.path_str}",
                    payload=b"" if command.data is None else json.dumps(command.data).encode(),
                )
                line.last_response = await line.context.request(request).response
        except TimeoutError:
            hint = ". A wrong key can look the same: if it is on, pair again" if handshaking else ""
            raise DeviceError(
                f"{self.label} did not answer in {self._timeout_s:g} s; check its power and network{hint}"
            ) from None
        except (aiocoap.error.Error, OSError) as error:
            cause = error.__cause__ or error
            if handshaking and isinstance(cause, FatalDTLSError) and cause.args[0] in _KEY_ALERTS:
                raise self._key_refused() from None
            raise DeviceError(f"{self.label} cannot be reached ({cause!r}); check its address and power") from None
        return line.last_response

    async def _connect(self) -> None:
        line, credentials = self._line, self._credentials
        # aiocoap's DTLS transport does not clean up after a name that fails to resolve.
        found = await asyncio.get_running_loop().getaddrinfo(self._host, None, type=socket.SOCK_DGRAM)
        address = min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0]
        line.base_uri = f"{'coaps' if credentials else 'coap'}://{hostportjoin(address)}"
        line.credentials = credentials
        line.context = await aiocoap.Context.create_client_context(
            transports=["tinydtls" if credentials else "simple6"]
        )
        if credentials:
            key = {"psk": credentials.psk.encode(), "client-identity": credentials.identity.encode()}
            line.context.client_credentials.load_from_dict({f"{line.base_uri}/*": {"dtls": key}})

    def _key_refused(self) -> KeyRefusedError:
        return KeyRefusedError(
            f"{self.label} refuses our key, which lapses after six weeks without use; "
            f"pair again with `labd pair tradfri {self._host}`"
        )
