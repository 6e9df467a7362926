"""Calls over a Unix socket. A message is a line of JSON; an answer may be followed by raw bytes."""

import errno
import json
import os
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DEADLINE_S = 10

Methods = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class WithBytes:
    value: Any
    data: bytes


@contextmanager
def _short(path: Path) -> Iterator[str]:
    """Another name for `path`, since a socket's address holds only 108 bytes."""
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def hang_up(connection: socket.socket) -> None:
    """Unlike closing, this wakes a thread that is reading."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Line:
    """The caller's end. An `OSError` or `ValueError` of the other end is raised here."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(DEADLINE_S)
        self._answers = self._socket.makefile("rb")
        try:
            with _short(path) as address:
                self._socket.connect(address)
        except OSError as error:
            self.close()
            raise OSError(errno.ENOENT, "no virtual bench answers; start it with `labd sim`", str(path)) from error

    def call(self, method: str, *arguments: object) -> Any:
        with self._lock:
            self._socket.sendall(json.dumps([method, *arguments]).encode() + b"\n")
            line = self._answers.readline()
            answer = json.loads(line) if line.endswith(b"\n") else None
            data = self._answers.read(answer.get("bytes", 0)) if answer else b""
        if not answer or len(data) < answer.get("bytes", 0):
            raise OSError(errno.ENODEV, "the virtual bench hung up")
        if "errno" in answer:
            raise OSError(answer["errno"], answer["error"])
        if "error" in answer:
            raise ValueError(answer["error"])
        return WithBytes(answer["value"], data) if "bytes" in answer else answer["value"]

    def close(self) -> None:
        hang_up(self._socket)
        with self._lock:
            self._answers.close()
            self._socket.close()


def _answer(methods: Methods, request: bytes) -> tuple[dict[str, Any], bytes]:
    try:
        method, *arguments = json.loads(request)
        value = methods[method](*arguments)
    except OSError as error:
        return {"errno": error.errno, "error": error.strerror}, b""
    except ValueError as error:
        return {"error": str(error)}, b""
    if isinstance(value, WithBytes):
        return {"value": value.value, "bytes": len(value.data)}, value.data
    return {"value": value}, b""


@contextmanager
def serving(path: Path, session: Callable[[], AbstractContextManager[Methods]]) -> Iterator[None]:
    """Answer each connection in a thread of its own, with the methods of a new `session`."""
    connections: set[socket.socket] = set()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with session() as methods, suppress(ConnectionError):
                for request in self.rfile:
                    answer, data = _answer(methods, request)
                    self.wfile.write(json.dumps(answer).encode() + b"\n" + data)
            connections.discard(self.connection)

    class Server(socketserver.ThreadingUnixStreamServer):
        request_queue_size = 64

        def verify_request(self, request: Any, client_address: Any) -> bool:
            connections.add(request)
            return True

    path.unlink(missing_ok=True)
    with _short(path) as address:
        server = Server(address, Handler)
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], name=path.name).start()
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            server.shutdown()
            for connection in list(connections):
                hang_up(connection)
