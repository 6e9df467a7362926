"""A small HTTPS server whose connections can be cut, under a certificate from an authority of its own."""

import hashlib
import json
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

import trustme

from labd.sim.folder import write_whole
from labd.sim.wire import hang_up

MOST_BYTES = 2**16


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    authorization: str
    body: bytes


Reply = tuple[int, Any]


def certify(path: Path) -> str:
    """Makes a key and a certificate unless `path` has them, and returns the fingerprint. It names no real host."""
    if not path.exists():
        issued = trustme.CA(organization_name="Virtual bench").issue_cert("hub.invalid")
        write_whole(path, issued.private_key_and_cert_chain_pem.bytes().decode())
    text = path.read_text()
    certificate = text[text.index("-----BEGIN CERTIFICATE") :]
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def answer(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or int(length) > MOST_BYTES:
            return self.send_error(400)
        request = Request(self.command, self.path, self.headers.get("Authorization", ""), self.rfile.read(int(length)))
        if (reply := self.server.answer(request)) is None:
            self.close_connection = True
            return None
        body = b"" if reply[1] is None else json.dumps(reply[1]).encode()
        self.send_response(reply[0])
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        return None

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = answer

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(socketserver.ThreadingTCPServer):
    """`answer` runs in the connection's own thread. If it returns None, the connection is closed on the request."""

    allow_reuse_address = True

    def __init__(self, address: tuple[str, int], certificate: Path, answer: Callable[[Request], Reply | None]) -> None:
        self.answer = answer
        self.connections: set[socket.socket] = set()
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(certificate)
        super().__init__(address, _Handler)
        threading.Thread(target=self.serve_forever, args=[0.1], name="https").start()

    def get_request(self) -> tuple[socket.socket, Any]:
        plain, address = super().get_request()
        connection = self._context.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
        self.connections.add(connection)
        return connection, address

    def cut(self) -> None:
        for connection in list(self.connections):
            hang_up(connection)

    def stop(self) -> None:
        self.shutdown()
        self.cut()
        self.server_close()
