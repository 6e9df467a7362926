"""One connection to the MQTT broker. Nothing is queued or retained, so no command outlives it."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from labd_drivers.device import DeviceError, SetupError
from labd_drivers.zigbee2mqtt.settings import Login, Zigbee2MqttSettings

_BAD_LOGIN = {134, 135}


class _TidySocket(ssl.SSLSocket):
    """paho leaves a socket open if its handshake fails."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            self.close()
            raise


class Broker:
    """Topics are below the base topic. `heard` gets each message, with whether it was retained; `lost` gets the end."""

    def __init__(
        self,
        label: str,
        settings: Zigbee2MqttSettings,
        heard: Callable[[str, bytes, bool], None],
        lost: Callable[[DeviceError], None],
    ) -> None:
        try:
            from paho.mqtt import client, enums
        except ImportError:
            raise SetupError(
                f"{label}: Zigbee2MQTT needs the extra labd[zigbee2mqtt]; run `pip install paho-mqtt`"
            ) from None
        self.label = f"{label}: the MQTT broker at {settings.host}"
        self._settings, self._heard, self._lost = settings, heard, lost
        self._loop = asyncio.get_running_loop()
        self._client = client.Client(enums.CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        self._client.connect_timeout = settings.timeout_s
        self._line, self._closed = threading.Lock(), False

    async def connect(self, login: Login | None, topics: list[str]) -> None:
        """Returns once the socket is open. What the broker makes of the login comes to `heard` or `lost`."""
        client, prefix, call = self._client, f"{self._settings.base_topic}/", self._loop.call_soon_threadsafe

        def on_connect(client: Any, data: None, flags: Any, reason: Any, properties: Any) -> None:
            if reason.is_failure:
                call(self._lost, self._refusal(reason))
            else:
                client.subscribe([(prefix + topic, 0) for topic in topics])

        def on_message(client: Any, data: None, message: Any) -> None:
            call(self._heard, message.topic.removeprefix(prefix), message.payload, message.retain)

        def on_disconnect(*details: Any) -> None:
            call(self._lost, DeviceError(f"{self.label} has hung up; check that it is running, and port and tls"))

        client.on_connect, client.on_message, client.on_disconnect = on_connect, on_message, on_disconnect
        if login:
            client.username_pw_set(login.username, login.password)
        await asyncio.to_thread(self._dial_unless_closed)

    def subscribe(self, topic: str) -> None:
        self._client.subscribe(f"{self._settings.base_topic}/{topic}")

    def publish(self, topic: str, payload: str) -> None:
        self._client.publish(f"{self._settings.base_topic}/{topic}", payload)

    async def aclose(self) -> None:
        await asyncio.shield(asyncio.to_thread(self._hang_up))

    def _dial_unless_closed(self) -> None:
        """A thread goes on when its caller is cancelled, so it may run before or after `_hang_up`."""
        with self._line:
            if not self._closed:
                self._dial()

    def _dial(self) -> None:
        settings, client = self._settings, self._client
        try:
            if settings.encrypted:
                context = ssl.create_default_context(cafile=settings.ca_file)
                context.sslsocket_class = _TidySocket
                client.tls_set_context(context)
        except OSError as error:
            raise SetupError(f"{self.label}: cannot read {settings.ca_file} ({error.strerror})") from None
        try:
            client.connect(settings.host, settings.port or (8883 if settings.encrypted else 1883))
            # A publication gets no reply, so the next would wait for TCP's delayed acknowledgement.
            client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]
        except ssl.SSLCertVerificationError as error:
            raise SetupError(
                f"{self.label} has a certificate that is not trusted ({error.verify_message}); check host and ca_file"
            ) from None
        except OSError as error:
            raise DeviceError(f"{self.label} cannot be reached ({error}); check its address and port") from None
        client.loop_start()

    def _hang_up(self) -> None:
        with self._line:
            client, self._closed = self._client, True
        client.on_connect = client.on_message = client.on_disconnect = None
        client.disconnect()
        with suppress(AttributeError):  # paho trips if its thread ends just then.
            client.loop_stop()
        client.reinitialise()  # The only public way to close its sockets.

    def _refusal(self, reason: Any) -> DeviceError:
        if reason.value not in _BAD_LOGIN:
            return DeviceError(f"{self.label} refuses the connection ({reason})")
        return SetupError(
            f"{self.label} refuses our login; save one with `labd pair zigbee2mqtt {self._settings.host} "
            "--username NAME`, and name its file as credentials"
        )
