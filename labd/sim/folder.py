"""What a bench keeps in its folder, so that a restart is the same bench to a daemon that is still running."""

import json
import os
import secrets
import string
from dataclasses import dataclass
from pathlib import Path

SETTINGS, STATE = "labd.toml", "gateway.json"
PAIRED_IDENTITY = "virtual-bench"


def new_secret() -> str:
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(16))


def write_whole(path: Path, text: str, mode: int = 0o600) -> None:
    """A reader finds all of the text or none of it."""
    draft = path.with_name(f".{path.name}.draft")
    with open(draft, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(text)
    draft.replace(path)


@dataclass
class Identity:
    """The hub's address, a Tradfri gateway's security code, and the key of each client that has paired."""

    folder: Path
    host: str
    security_code: str
    keys: dict[str, str]

    @classmethod
    def of(cls, folder: Path) -> Identity:
        if (folder / STATE).exists():
            identity = cls(folder, **json.loads((folder / STATE).read_text()))
        else:
            # One of 16 million, whatever the seed, so that benches do not meet.
            host = ".".join(["127", *(str(1 + secrets.randbelow(254)) for _ in range(3))])
            identity = cls(folder, host, new_secret(), {})
            identity.remember(PAIRED_IDENTITY, new_secret())
        return identity

    def remember(self, name: str, key: str) -> None:
        self.keys[name] = key
        state = {"host": self.host, "security_code": self.security_code, "keys": self.keys}
        write_whole(self.folder / STATE, json.dumps(state))
