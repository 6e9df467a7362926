"""Calls a monitoring service while the daemon is healthy, so that the service notices a machine that has died."""

import asyncio

import httpx

from labd.daemon import status
from labd.daemon.daemon import Daemon
from labd.daemon.house import log

INTERVAL_S = 60
REQUEST_TIMEOUT_S = 10


async def send_heartbeats(daemon: Daemon, url: str) -> None:
    """Request `url` once a minute while `/healthz` would pass. The URL is a secret, so it is never logged."""
    logged_error = None
    async with httpx.AsyncClient(timeout=REQUEST_TIMEOUT_S) as client:
        while True:
            if (await status.health(daemon)).healthy:
                try:
                    response = await client.get(url)
                    error = None if response.is_success else f"HTTP status {response.status_code}"
                except httpx.HTTPError as exception:
                    error = type(exception).__name__
                if error and error != logged_error:
                    log.warning("heartbeat_url did not accept a heartbeat", reason=error)
                logged_error = error
            await asyncio.sleep(INTERVAL_S / daemon.house.settings.speed)
