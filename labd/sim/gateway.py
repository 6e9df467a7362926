"""The Tradfri gateway: CoAP, over DTLS if DTLSSocket is installed."""

import asyncio
import importlib.util
import json
import logging
import socket
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from aiocoap import COAP_PORT, COAPS_PORT, Code, Context, Message
from aiocoap.credentials import CredentialsMap
from aiocoap.resource import ObservableResource, Site

from labd.sim import records
from labd.sim.folder import PAIRED_IDENTITY, new_secret, write_whole
from labd.sim.hubs import Wiring, deadline_s
from labd.sim.ledger import Fault
from labd.sim.radio import Radio

DTLS = importlib.util.find_spec("DTLSSocket") is not None
CREDENTIALS = "tradfri.json"
PORT = COAPS_PORT if DTLS else COAP_PORT
GAP_S = 0.2
BOOT_S = 10
SULK_S = 10
JUNK_BACKLOG, EMPTY_BACKLOG, SILENT_BACKLOG = 12, 18, 24
PAIRING_IDENTITY, PAIRING_PATH = "Client_identity", "15011/9063"

Handler = Callable[[Message], Message]


def _reply(code: Code, body: object = None) -> Message:
    return Message(code=code, payload=b"" if body is None else json.dumps(body, separators=(",", ":")).encode())


def _hush() -> None:
    """Both libraries warn of every client that leaves, and of every reboot."""
    logging.getLogger("coap-server").setLevel(logging.ERROR)
    if DTLS:
        dtls = importlib.import_module("DTLSSocket.dtls")
        dtls.setLogLevel(dtls.DTLS_LOG_EMERG)


class _Endpoint(ObservableResource):  # type: ignore[misc]
    def __init__(self, admit: Callable[[Message], Message | None], handlers: dict[Code, Handler]) -> None:
        super().__init__()
        self._admit, self._handlers = admit, handlers

    async def render(self, request: Message) -> Message:
        if (refusal := self._admit(request)) is not None:
            return refusal
        if request.code not in self._handlers:
            return _reply(Code.METHOD_NOT_ALLOWED)
        try:
            response = self._handlers[request.code](request)
        except ValueError, LookupError, TypeError:
            return _reply(Code.BAD_REQUEST)
        if request.code == Code.PUT:
            self.updated_state()
        return response


class Gateway:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring, self._identity, self._ledger, self._speed = wiring, wiring.identity, wiring.ledger, wiring.speed
        self._radios, identity = wiring.radios, wiring.identity
        self._records = {radio.name: records.bulb_record(radio.name, radio.first_level) for radio in self._radios}
        self.greeting = f"The virtual gateway is at {identity.host}, with the security code {identity.security_code}."
        self._backlog, self._backlog_at = 0.0, time.monotonic()
        self._keys = CredentialsMap()
        _hush()
        for name, key in ({PAIRING_IDENTITY: identity.security_code} | identity.keys).items():
            self._trust(name, key)

    def light_settings(self, lamp: str) -> dict[str, Any]:
        table = {"driver": "tradfri", "host": self._identity.host, "credentials": CREDENTIALS}
        pace = {"gap_s": GAP_S / self._speed, "timeout_s": deadline_s(6, self._speed)}
        return table | {"bulb": records.BULB_IDS[lamp], "dtls": DTLS} | pace

    async def start(self) -> None:
        # aiocoap shares its port, so a second bench could take the same address unnoticed. A plain socket cannot.
        with socket.socket(type=socket.SOCK_DGRAM) as alone:
            alone.bind((self._identity.host, PORT))
        paired = {"identity": PAIRED_IDENTITY, "psk": self._identity.keys[PAIRED_IDENTITY]}
        write_whole(self._identity.folder / CREDENTIALS, json.dumps(paired))
        await self._listen()

    async def reboot(self) -> None:
        await self.stop()
        await self._listen()

    async def stop(self) -> None:
        await self._context.shutdown()

    async def _listen(self) -> None:
        self._context = await Context.create_server_context(
            self._site(),
            bind=(self._identity.host, COAP_PORT),  # For DTLS, aiocoap adds one.
            transports=["tinydtls_server" if DTLS else "simplesocketserver"],
            server_credentials=self._keys,
        )
        # aiocoap has no public hook below DTLS, which is where a dead gateway loses datagrams.
        listener = self._context.request_interfaces[0].token_interface.message_interface._pool
        deliver = listener.datagram_received
        listener.datagram_received = lambda data, sender: None if self._deaf() else deliver(data, sender)

    def _deaf(self) -> bool:
        silenced = any(map(self._ledger.find, ("gateway_reboot", "gateway_lockup", "burst")))
        return silenced or self._ledger.take("lost_datagram")

    def _site(self) -> Site:
        ids = [records.REMOTE_ID, *(records.BULB_IDS[radio.name] for radio in self._radios)]
        routes: dict[str, dict[Code, Handler]] = {
            "15001": {Code.GET: lambda _: _reply(Code.CONTENT, ids)},
            f"15001/{records.REMOTE_ID}": {Code.GET: lambda _: _reply(Code.CONTENT, records.remote_record())},
            "15006": {Code.GET: lambda _: _reply(Code.CONTENT, [])},
            "15011/15012": {Code.GET: lambda _: _reply(Code.CONTENT, records.gateway_record())},
            "15011/9030": {Code.POST: self._reboot},
            PAIRING_PATH: {Code.POST: self._pair},
        }
        routes |= {f"15001/{records.BULB_IDS[radio.name]}": self._bulb_handlers(radio) for radio in self._radios}
        site = Site()
        for path, handlers in routes.items():
            site.add_resource(path.split("/"), _Endpoint(partial(self._admit, path == PAIRING_PATH), handlers))
        return site

    def _bulb_handlers(self, radio: Radio) -> dict[Code, Handler]:
        record = self._records[radio.name]

        def get(request: Message) -> Message:
            return _reply(Code.CONTENT, record | {records.REACHABLE: int(radio.reachable())})

        def put(request: Message) -> Message:
            body, light = json.loads(request.payload)[records.LIGHTS][0], record[records.LIGHTS][0]
            command, change = records.interpret(body)
            is_new = light != light | change
            light |= change
            radio.send(command if change else None, body)
            if is_new:
                self._wiring.on_new_setting(radio.name)
            return _reply(Code.CHANGED)

        return {Code.GET: get, Code.PUT: put}

    def _admit(self, pairing: bool, request: Message) -> Message | None:
        """The answer to a request that is not served: the security code is only for pairing, and bursts choke."""
        if DTLS and pairing != (f":{PAIRING_IDENTITY}" in request.remote.authenticated_claims):
            return _reply(Code.UNAUTHORIZED)
        now = time.monotonic()
        # Twice the pace that each lamp's client is asked to keep, so that jitter alone never builds a backlog.
        served = (now - self._backlog_at) * self._speed * 2 * len(self._radios) / GAP_S
        self._backlog, self._backlog_at = max(self._backlog - served, 0) + 1, now
        if self._backlog <= JUNK_BACKLOG:
            return None
        if self._backlog > SILENT_BACKLOG and not self._ledger.find("burst"):
            self._ledger.begin(Fault("burst", now, SULK_S / self._speed))
        code = Code.CONTENT if request.code == Code.GET else Code.CHANGED
        return _reply(code, {"r": "06"} if self._backlog <= EMPTY_BACKLOG else None)

    def _pair(self, request: Message) -> Message:
        name = json.loads(request.payload)["9090"]
        if not isinstance(name, str) or name in ("", PAIRING_IDENTITY, *self._identity.keys):
            return _reply(Code.BAD_REQUEST)
        key = new_secret()
        self._trust(name, key)
        self._identity.remember(name, key)
        return _reply(Code.CREATED, {"9091": key, "9029": records.FIRMWARE})

    def _trust(self, name: str, key: str) -> None:
        self._keys.load_from_dict({f":{name}": {"dtls": {"psk": key.encode(), "client-identity": name.encode()}}})

    def _reboot(self, request: Message) -> Message:
        self._ledger.begin(Fault("gateway_reboot", time.monotonic(), BOOT_S / self._speed, detail="asked for"))
        # The answer must leave before its session goes.
        asyncio.get_running_loop().call_later(0.02, self._wiring.rebooted.set)
        return _reply(Code.CREATED)
