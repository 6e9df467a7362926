"""The identity and pre-shared key that a gateway gives out at pairing."""

from dataclasses import dataclass, field
from pathlib import Path

from labd_drivers import keys

_LONGEST_IDENTITY = 32
"""In bytes. With a longer one the handshake merely times out."""


@dataclass(frozen=True)
class Credentials:
    identity: str
    psk: str = field(repr=False)

    def usable(self) -> bool:
        return 0 < len(self.identity.encode()) <= _LONGEST_IDENTITY and bool(self.psk.encode())


def load(path: Path, label: str, host: str) -> Credentials:
    return keys.load(Credentials, path, label, f"labd pair tradfri {host}")
