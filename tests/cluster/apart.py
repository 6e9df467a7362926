"""Loaded into a Dask worker, so that it cannot read the daemon's folder, as if it were on another machine.

With KILLED_AT_FRAME set, it gets SIGKILL in the middle of a batch.
"""

import itertools
import os
import re
import signal
import sys


def dask_setup(worker):
    hidden, fatal, frames = os.environ["HIDDEN_FOLDER"], os.environ.get("KILLED_AT_FRAME"), itertools.count(1)

    def watch(event, arguments):
        if event != "open":
            return
        if str(arguments[0]).startswith(hidden):
            raise FileNotFoundError(f"this machine has no {arguments[0]}")
        if fatal and re.search("/files/[0-9a-f]{64}$", str(arguments[0])) and next(frames) == int(fatal):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
