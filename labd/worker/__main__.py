"""The worker process: calls the functions that the daemon names, each in a thread, until the daemon goes away."""

import ctypes
import os
import signal
import socket
import struct
import sys
import threading

from labd.worker.calling import outcome_of

NICENESS = 10
PR_SET_PDEATHSIG = 1
HEADER = struct.Struct("!QQ")
"""A task's number, and the length of what follows."""


def serve(link: socket.socket) -> None:
    sending = threading.Lock()

    def call(number: int, task: bytes) -> None:
        reply = outcome_of(task)
        with sending:
            link.sendall(HEADER.pack(number, len(reply)) + reply)

    with link.makefile("rb") as incoming:
        while header := incoming.read(HEADER.size):
            number, length = HEADER.unpack(header)
            threading.Thread(target=call, args=(number, incoming.read(length)), daemon=True).start()


if __name__ == "__main__":
    os.nice(NICENESS)
    # A worker that is stuck in a library would not notice a killed daemon's hang-up, so the kernel ends it.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    try:
        serve(socket.socket(fileno=int(sys.argv[1])))
    finally:
        os._exit(0)  # Without waiting for a model that nobody will hear from.
