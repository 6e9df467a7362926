"""labd from a notebook or a script. It needs only a daemon to talk to."""

from labd.client.lab import Lab
from labd.client.run import Run
from labd.core.errors import LabdError

__all__ = ["Lab", "LabdError", "Run"]
