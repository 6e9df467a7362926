"""Zigbee2MQTT, as heard through the broker. It answers no request, so each call waits for what should follow."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from labd_drivers.device import DeviceError
from labd_drivers.hub import Bulb
from labd_drivers.zigbee2mqtt import messages
from labd_drivers.zigbee2mqtt.broker import Broker
from labd_drivers.zigbee2mqtt.settings import Login, Zigbee2MqttSettings

STATE, DEVICES, LOGGING = "bridge/state", "bridge/devices", "bridge/logging"


class BulbSilentError(DeviceError):
    """The bridge works, and could not reach the bulb."""


@dataclass(frozen=True)
class _Question:
    bulb: str
    answers: Callable[[Any], bool]


class Bridge:
    def __init__(self, label: str, settings: Zigbee2MqttSettings) -> None:
        self.label = f"{label}: Zigbee2MQTT at {settings.host}"
        self._settings = settings
        self._broker = Broker(label, settings, self._heard, self._end)
        self._told: dict[str, Any] = {}
        self._gone: DeviceError | None = None
        self._turn = asyncio.Lock()
        self._question: _Question | None = None
        self._waiting: asyncio.Future[DeviceError | None] = asyncio.Future()

    async def open(self, login: Login | None) -> list[Bulb]:
        await self._broker.connect(login, [STATE, DEVICES, LOGGING])
        await self._wait(
            f'has said nothing under "{self._settings.base_topic}"',
            "check that it is running, and that base_topic is its own",
        )
        try:
            return messages.lights(self._told[DEVICES])
        except ValueError:
            raise DeviceError(f"{self.label} sent a garbled list of devices; restart it") from None

    def listen_to(self, bulb: str) -> None:
        """The broker takes this before any later command, so no answer can be missed."""
        self._broker.subscribe(bulb)

    async def ask(self, bulb: str, verb: str, body: messages.Json, answers: Callable[[Any], bool]) -> None:
        async with self._turn:
            if self._gone:
                raise self._gone
            self._question, self._waiting = _Question(bulb, answers), asyncio.Future()
            self._broker.publish(f"{bulb}/{verb}", json.dumps(body))
            await self._wait(
                f'did not answer for "{bulb}"',
                "check that it is running, that its output is json, and that the bulb's optimistic option is on",
            )

    async def aclose(self) -> None:
        self._end(DeviceError(f"{self.label} is closed; open it first"))
        await self._broker.aclose()

    async def _wait(self, silence: str, advice: str) -> None:
        try:
            async with asyncio.timeout(self._settings.timeout_s):
                error = await self._waiting
        except TimeoutError:
            raise DeviceError(f"{self.label} {silence} in {self._settings.timeout_s:g} s; {advice}") from None
        if error:
            raise error

    def _heard(self, topic: str, payload: bytes, retained: bool) -> None:
        body, question = messages.decode(payload), self._question
        if topic == STATE and not messages.is_online(body):
            self._end(DeviceError(f"{self.label} is offline; start it, or look in its log"))
        elif topic in (STATE, DEVICES):
            self._told[topic] = body
            if len(self._told) == 2 and not question:
                self._answer(None)
        elif question and not retained:
            if topic == question.bulb and question.answers(body):
                self._answer(None)
            elif topic == LOGGING and (line := messages.failure(body, question.bulb)):
                self._answer(
                    BulbSilentError(f'{self.label} cannot reach "{question.bulb}"; check its power ({line[:200]})')
                )

    def _end(self, error: DeviceError) -> None:
        self._gone = self._gone or error
        self._answer(error)

    def _answer(self, error: DeviceError | None) -> None:
        if not self._waiting.done():
            self._waiting.set_result(error)
