"""Zigbee2MQTT: a client of the broker that turns messages into Zigbee commands, and publishes what it hopes."""

import asyncio
import json
import socket
import time
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from labd.sim import zigbee2mqtt_records as records
from labd.sim.folder import PAIRED_IDENTITY, write_whole
from labd.sim.hubs import RETRANSMISSION_S, Wiring
from labd.sim.mosquitto import PORT, Mosquitto
from labd.sim.radio import Radio

CREDENTIALS, BASE = "zigbee2mqtt.json", "zigbee2mqtt"
ZIGBEE_TIMEOUT_S = 10
OFFLINE, ONLINE = ({"state": state} for state in ("offline", "online"))


class Bridge:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring, self._identity = wiring, wiring.identity
        self._login = {"username": PAIRED_IDENTITY, "password": wiring.identity.keys[PAIRED_IDENTITY]}
        self._broker = Mosquitto(wiring.identity)
        self._radios = {records.friendly_name(radio.name): radio for radio in wiring.radios}
        self._states = {name: records.first_state(radio.first_level) for name, radio in self._radios.items()}
        self._turns = {name: asyncio.Lock() for name in self._radios}
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._client: Client | None = None
        self._reboots = 0
        self.greeting = (
            f"The virtual bridge's broker is at {self._identity.host}. "
            f"Its login is in {self._identity.folder / CREDENTIALS}."
        )

    def light_settings(self, lamp: str) -> dict[str, Any]:
        table = {"driver": "zigbee2mqtt", "host": self._identity.host, "credentials": CREDENTIALS}
        speed = self._wiring.speed
        return table | {"bulb": records.ADDRESSES[lamp], "timeout_s": ZIGBEE_TIMEOUT_S / speed + max(2 / speed, 1)}

    async def start(self) -> None:
        write_whole(self._identity.folder / CREDENTIALS, json.dumps(self._login))
        await self._broker.start()
        await self._join()

    async def reboot(self) -> None:
        """Every second one is of the whole machine, broker and all."""
        await self._leave()
        self._reboots += 1
        if whole := self._reboots % 2 == 0:
            await self._broker.stop()
        await self._outlast("gateway_reboot")
        if whole:
            await self._broker.start()
        await self._join()

    async def stop(self) -> None:
        await self._leave()
        await self._broker.stop()

    async def _join(self) -> None:
        subscribed, call = asyncio.Event(), self._loop.call_soon_threadsafe
        self._client = client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.username_pw_set(**self._login)
        client.will_set(f"{BASE}/bridge/state", json.dumps(OFFLINE), retain=True)
        client.on_connect = lambda *_: client.subscribe(f"{BASE}/#")  # type: ignore[assignment]
        client.on_subscribe = lambda *_: call(subscribed.set)  # type: ignore[assignment]
        client.on_message = lambda _, __, message: call(self._heard, message.topic, message.payload)  # type: ignore[assignment]
        client.connect(self._identity.host, PORT)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]
        client.loop_start()
        await subscribed.wait()
        self._publish("bridge/devices", records.devices([radio.name for radio in self._radios.values()]))
        for name, state in self._states.items():
            self._publish(name, state)
        announced = client.publish(f"{BASE}/bridge/state", json.dumps(ONLINE), qos=1, retain=True)
        await asyncio.to_thread(announced.wait_for_publish, 10)

    async def _leave(self) -> None:
        self._publish("bridge/state", OFFLINE)
        client, self._client = self._client, None
        for task in self._tasks:
            task.cancel()
        if client:
            client.disconnect()
            with suppress(AttributeError):  # paho trips if its thread ends just then.
                client.loop_stop()

    def _publish(self, topic: str, body: object, retain: bool = True) -> None:
        if self._client:
            self._client.publish(f"{BASE}/{topic}", json.dumps(body), retain=retain)

    def _log(self, message: str) -> None:
        self._publish("bridge/logging", {"level": "error", "message": f"z2m: {message}"}, retain=False)

    def _heard(self, topic: str, payload: bytes | bytearray) -> None:
        name, _, verb = topic.removeprefix(f"{BASE}/").rpartition("/")
        if verb not in ("set", "get") or not self._client:
            return
        if name not in self._radios:
            self._log(f"Entity '{name}' is unknown")
            return
        self._tasks.add(task := asyncio.create_task(self._handle(name, verb, payload)))
        task.add_done_callback(self._tasks.discard)

    async def _handle(self, name: str, verb: str, payload: bytes | bytearray) -> None:
        radio = self._radios[name]
        async with self._turns[name]:
            # Unlike a request to a hub that hangs, a message waits, and is acted on however late.
            await self._outlast("gateway_lockup")
            if self._wiring.ledger.take("lost_datagram"):
                await asyncio.sleep(RETRANSMISSION_S / self._wiring.speed)
            try:
                body = json.loads(payload)
                failed = await self._set(radio, name, body) if verb == "set" else self._get(radio, name, body)
            except ValueError, LookupError, TypeError, AttributeError, OverflowError:
                self._log(f"Invalid message '{payload.decode(errors='replace')}', skipping...")
                return
        if failed:
            await asyncio.sleep(ZIGBEE_TIMEOUT_S / self._wiring.speed)
            self._log(f"Publish '{verb}' '{failed}' to '{name}' failed: 'Error: ZCL command timed out after 10000ms'")

    async def _set(self, radio: Radio, name: str, body: records.Json) -> str | None:
        """Returns the key that did not get through, if one did not."""
        state = self._states[name]
        for key, command, change in records.interpret(body):
            sent = radio.send(command, body)
            if state != state | change:
                self._wiring.on_new_setting(radio.name)
            if sent.outcome == "unpowered":
                return key
            await asyncio.sleep(sent.arrival - time.monotonic())
            state |= change
        self._publish(name, state)
        return None

    def _get(self, radio: Radio, name: str, body: records.Json) -> str | None:
        key, *_ = body.keys()
        if (level := radio.ask_level()) is None:
            return str(key)
        self._states[name] |= {"state": "ON", "brightness": level} if level else {"state": "OFF"}
        self._publish(name, self._states[name])
        return None

    async def _outlast(self, fault: str) -> None:
        while self._wiring.ledger.find(fault):
            await asyncio.sleep(0.01)
