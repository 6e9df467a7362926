"""The DIRIGERA hub: a REST API over HTTPS, with a token for whoever can press its button."""

import base64
import hashlib
import json
import math
import threading
import time
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from labd.sim import dirigera_records as records
from labd.sim.folder import PAIRED_IDENTITY, new_secret, write_whole
from labd.sim.https import Reply, Request, Server, certify
from labd.sim.hubs import RETRANSMISSION_S, Wiring, deadline_s
from labd.sim.radio import Radio

PORT = 8443
CREDENTIALS, CERTIFICATE, BUTTON = "dirigera.json", "hub.pem", "button"
BUTTON_S = 60
"""Real seconds at any speed, since a person is waited for."""
AUTHORIZE = {"audience": "homesmart.local", "response_type": "code", "code_challenge_method": "S256"}


class Dirigera:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring, self._identity = wiring, wiring.identity
        self._button = wiring.identity.folder / BUTTON
        self._radios = {records.device_id(radio.name): radio for radio in wiring.radios}
        own = [records.bulb_record(radio.name, radio.first_level) for radio in wiring.radios]
        self._records = {record["id"]: record for record in records.other_records() + own}
        self._challenges: dict[str, tuple[str, float]] = {}
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self.greeting = f"The virtual hub is at {self._identity.host}. To press its button: touch {self._button}"

    def light_settings(self, lamp: str) -> dict[str, Any]:
        table = {"driver": "dirigera", "host": self._identity.host, "credentials": CREDENTIALS}
        return table | {"bulb": records.device_id(lamp), "timeout_s": deadline_s(6, self._wiring.speed)}

    async def start(self) -> None:
        folder = self._identity.folder
        paired = {"token": self._identity.keys[PAIRED_IDENTITY], "fingerprint": certify(folder / CERTIFICATE)}
        write_whole(folder / CREDENTIALS, json.dumps(paired))
        self._server = Server((self._identity.host, PORT), folder / CERTIFICATE, self._answer)

    async def reboot(self) -> None:
        self._server.cut()

    async def stop(self) -> None:
        self._stopped.set()
        self._server.stop()

    def _answer(self, request: Request) -> Reply | None:
        ledger = self._wiring.ledger
        if ledger.take("lost_datagram"):
            self._stopped.wait(RETRANSMISSION_S / self._wiring.speed)
        if ledger.find("gateway_reboot") or ledger.find("gateway_lockup"):
            while ledger.find("gateway_lockup") and not self._stopped.wait(0.01):
                pass
            return None
        with self._lock:
            try:
                return self._route(request)
            except ValueError, LookupError, TypeError, AttributeError, StopIteration:
                return 400, {"error": "Bad request"}

    def _route(self, request: Request) -> Reply:
        url = urlsplit(request.target)
        match request.method, url.path.split("/")[1:]:
            case "GET", ["v1", "oauth", "authorize"]:
                return self._authorize(dict(parse_qsl(url.query)))
            case "POST", ["v1", "oauth", "token"]:
                return self._token(dict(parse_qsl(request.body.decode())))
            case _ if request.authorization not in (f"Bearer {token}" for token in self._identity.keys.values()):
                return 401, {"error": "Unauthorized"}
            case "GET", ["v1", "devices"]:
                return 200, list(map(self._record, self._records))
            case "GET", ["v1", "devices", device] if device in self._records:
                return 200, self._record(device)
            case "PATCH", ["v1", "devices", device] if device in self._radios:
                self._patch(self._radios[device], self._records[device]["attributes"], json.loads(request.body))
                return 202, None
        return 404, {"error": "Not found"}

    def _record(self, device: str) -> records.Json:
        return self._records[device] | {"isReachable": device not in self._radios or self._radios[device].reachable()}

    def _patch(self, radio: Radio, attributes: records.Json, body: Any) -> None:
        command, change = records.interpret(body, attributes["isOn"])
        is_new = attributes != attributes | change
        attributes |= change
        radio.send(command, body[0])
        if is_new and command:
            self._wiring.on_new_setting(radio.name)

    def _authorize(self, query: dict[str, str]) -> Reply:
        if query | AUTHORIZE != query:
            raise ValueError("not the hub's audience and method")
        self._challenges[code := new_secret()] = query["code_challenge"], time.monotonic() + BUTTON_S
        self._button.unlink(missing_ok=True)
        return 200, {"code": code}

    def _token(self, form: dict[str, str]) -> Reply:
        challenge, until = self._challenges.get(form["code"], ("", math.inf))
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        proven = base64.urlsafe_b64encode(digest).decode().rstrip("=") == challenge
        if not proven or form["grant_type"] != "authorization_code" or not form["name"]:
            raise ValueError("not the verifier of that code")
        if time.monotonic() > until or not self._button.exists():
            return 403, {"error": "Button not pressed or presence time stamp timed out."}
        del self._challenges[form["code"]]
        self._identity.remember(new_secret(), token := new_secret())
        return 200, {"access_token": token}
