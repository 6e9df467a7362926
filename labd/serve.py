"""Wires the daemon to its API, and runs both until a signal."""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import structlog
import uvicorn

from labd.api.app import create_app
from labd.core import places
from labd.core.errors import LabdError
from labd.daemon import config
from labd.daemon.daemon import Daemon
from labd.daemon.errands import Desk
from labd.daemon.heartbeat import send_heartbeats
from labd.daemon.house import log
from labd.daemon.tls import ServerTls, prepare_tls
from labd.store.database import DatabaseDownError, describe_error
from labd.store.permissions import use_private_umask
from labd.web import with_page

WATCHDOG_S = 5
THREADS = 32
"""Capture shares them with whatever waits on the disk, the database or a bucket. On two cores asyncio has only six."""


def serve(settings_file: Path, host: str | None, port: int | None, tls: bool | None) -> None:
    _set_up_logs()
    loaded = config.load(settings_file)
    address = host or loaded.settings.host, loaded.settings.port if port is None else port
    with use_private_umask(), closing(Daemon(loaded)) as daemon:
        settings = loaded.settings if tls is None else loaded.settings.model_copy(update={"tls": tls})
        server_tls = prepare_tls(settings, address[0])
        app = with_page(create_app(daemon))
        # Clients drop an idle connection after 5 s. If the daemon did too, a request could meet it closing.
        server = uvicorn.Server(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=2,
                ssl_context_factory=(lambda *_: server_tls.context) if server_tls else None,
            )
        )

        def stop(*_: object) -> None:
            server.should_exit = True

        # For a signal that comes before uvicorn listens for it, and for when uvicorn raises it again as it ends.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        with _listen(*address) as listener:
            try:
                asyncio.run(_run(daemon, server, listener, stop, server_tls))
            except (*DatabaseDownError, OSError) as error:
                raise LabdError(f"cannot use the store: {describe_error(error)}") from None
    if daemon.failure:
        raise daemon.failure


async def _run(
    daemon: Daemon,
    server: uvicorn.Server,
    listener: socket.socket,
    stop: Callable[[], None],
    server_tls: ServerTls | None,
) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    host, port = listener.getsockname()[:2]
    _replace_link(places.token_link(port), daemon.token_file)
    _replace_link(places.get_ca_link(port), server_tls.ca_file if server_tls else None)
    await (desk := Desk(daemon)).open()
    parts = [desk.serve]
    if heartbeat_url := daemon.house.settings.heartbeat_url:
        parts.append(partial(send_heartbeats, daemon, heartbeat_url.get_secret_value()))
    async with daemon.running(stop, *parts):
        scheme = "https" if server_tls else "http"
        url = f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
        if server_tls:
            log.info("TLS certificate", sha256=server_tls.fingerprint, ca_file=str(server_tls.ca_file or ""))
        log.info("serving", url=url, rig=daemon.house.name, token=str(daemon.token_file or "LABD_TOKEN"))
        watchdog = asyncio.create_task(_reassure_systemd(daemon))
        await server.serve([listener])
        watchdog.cancel()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise LabdError(f"cannot listen on {host}, port {port}: {error.strerror}; choose another with --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _replace_link(link: Path, target: Path | None) -> None:
    with suppress(OSError):  # A service often has no home folder, and its users are given tokens of their own.
        link.unlink(missing_ok=True)
        if target:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)


async def _reassure_systemd(daemon: Daemon) -> None:
    """Sent from the event loop, so it stops if that hangs or a lane dies."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.connect("\0" + address[1:] if address.startswith("@") else address)
        systemd.send(b"READY=1")
        while daemon.alive:
            systemd.send(b"WATCHDOG=1")
            await asyncio.sleep(WATCHDOG_S)


def _set_up_logs() -> None:
    """Readable in a terminal; anywhere else, one JSON object to a line."""
    shared = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
    ]
    renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared))  # type: ignore[arg-type]
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("labd").setLevel(logging.INFO)
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],  # type: ignore[list-item]
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
