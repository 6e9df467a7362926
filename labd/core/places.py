"""Where things are, inside a data folder and out."""

from pathlib import Path

import platformdirs

DATABASE = "labd.db"
FILES = "files"
TOKEN = "token"
SESSIONS = "sessions"
DEFAULT_PORT = 8420


def file_path(files: Path, sha256: str) -> Path:
    return files / sha256[:2] / sha256


def token_link(port: int) -> Path:
    """Points to the token of the daemon on this port, so that its user's CLI and notebooks work from any folder."""
    return platformdirs.user_state_path("labd") / f"{port}.token"


def get_ca_link(port: int) -> Path:
    """Return the link to the certificate authority of the daemon on `port`, which exists if it generated its own."""
    return token_link(port).with_suffix(".ca")
