"""Delivers alerts to the configured services, and keeps each one until its service has accepted it."""

import asyncio
import hashlib
import logging
import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import unquote

import structlog
from pydantic import BaseModel, TypeAdapter, ValidationError

from labd.core.clock import now
from labd.core.errors import InvalidError
from labd.core.settings import Settings

QUEUE_FILE = "alerts.json"
RETRY_DELAYS_S = (5, 15, 30, 60)
"""The last one repeats."""
MAX_PENDING = 1000
"""For each address. Beyond it, the oldest alert is dropped."""
DELIVERY_TIMEOUT_S = 30
SHUTDOWN_TIMEOUT_S = 2
_LATE = timedelta(minutes=1)
log = structlog.get_logger("labd")


class Alert(BaseModel):
    title: str
    body: str
    created_at: datetime


_QUEUES = TypeAdapter(dict[str, list[Alert]])


class _Address:
    def __init__(self, number: int, url: str) -> None:
        import apprise  # It takes half a second to import.

        self.number = number
        self.key = hashlib.sha256(url.encode()).hexdigest()
        self.pending: list[Alert] = []
        self.has_pending = asyncio.Event()
        self._service: Any = apprise.Apprise()
        if not self._service.add(url):
            raise InvalidError(
                f"alerts: address {number} is not one that Apprise knows, such as mailtos://USER:PASSWORD@HOST"
            )
        location = url.partition("://")[2]
        self._secrets = {part for text in (location, unquote(location)) for part in re.split(r"[:/@?&=#,]", text)} - {
            ""
        }

    def notify(self, title: str, body: str) -> str | None:
        """Send one message. Return None on success, and otherwise the reason, with no part of the address in it."""
        result = self._service.notify(body=body, title=title, body_format="text", timeout=DELIVERY_TIMEOUT_S)
        if result:
            return None
        reason = " ".join(entry.message for entry in result.logs()) or "the service gave no reason"
        for secret in sorted(self._secrets, key=len, reverse=True):
            reason = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", reason)
        return reason


class Alerts:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._path = settings.data / QUEUE_FILE
        self._addresses = [_Address(number, url.get_secret_value()) for number, url in enumerate(settings.alerts, 1)]
        self._tasks: list[asyncio.Task[None]] = []
        # Apprise's messages quote the addresses, which hold secrets.
        logging.getLogger("apprise").propagate = False

    def start(self) -> None:
        """Begin delivery, starting with the alerts that were pending when the daemon last stopped."""
        queues = {}
        with suppress(FileNotFoundError, ValidationError):
            queues = _QUEUES.validate_json(self._path.read_bytes())
        for address in self._addresses:
            address.pending[:0] = queues.get(address.key, [])
            self._tasks.append(asyncio.create_task(self._deliver_pending(address)))

    def send(self, title: str, body: str) -> None:
        """Queue an alert for every address, and return at once."""
        for address in self._addresses:
            address.pending.append(Alert(title=title, body=body, created_at=now()))
            if len(address.pending) > MAX_PENDING:
                log.error(
                    "an undelivered alert was dropped", address=address.number, title=address.pending.pop(0).title
                )
            address.has_pending.set()
        self._save_queues()

    async def send_test(self) -> dict[int, str | None]:
        """Send one alert to each address now. Return, by the address's number, the reason for a failure or None."""
        title = f"labd {self._settings.name} sends a test alert"
        calls = (asyncio.to_thread(address.notify, title, "`labd doctor` was run.") for address in self._addresses)
        return dict(enumerate(await asyncio.gather(*calls), 1))

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(SHUTDOWN_TIMEOUT_S):
                while any(address.pending for address in self._addresses):
                    await asyncio.sleep(0.05)
        for task in self._tasks:
            task.cancel()

    async def _deliver_pending(self, address: _Address) -> None:
        failure_count = 0
        logged_reason = None
        while True:
            while not address.pending:
                address.has_pending.clear()
                await address.has_pending.wait()
            # Each retry takes the next alert, so that one which the service always refuses cannot block the others.
            alert = address.pending[failure_count % len(address.pending)]
            reason = await asyncio.to_thread(address.notify, alert.title, self._format_body(alert))
            if reason is None:
                address.pending = [other for other in address.pending if other is not alert]
                self._save_queues()
                failure_count = 0
            else:
                if reason != logged_reason:
                    log.warning("an alert was not delivered; retrying", address=address.number, reason=reason)
                await asyncio.sleep(RETRY_DELAYS_S[min(failure_count, len(RETRY_DELAYS_S) - 1)] / self._settings.speed)
                failure_count += 1
            logged_reason = reason

    def _format_body(self, alert: Alert) -> str:
        if now() - alert.created_at < _LATE:
            return alert.body
        local_time = alert.created_at.astimezone(self._settings.timezone)
        return f"{alert.body}\n(Delayed: this is from {local_time:%Y-%m-%d %H:%M}.)"

    def _save_queues(self) -> None:
        """On a full disk the queues stay in memory only, and delivery goes on."""
        if not self._addresses:
            return
        temp_path = self._path.with_suffix(".tmp")
        with suppress(OSError):
            temp_path.write_bytes(_QUEUES.dump_json({address.key: address.pending for address in self._addresses}))
            temp_path.replace(self._path)
