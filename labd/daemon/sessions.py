"""Browser sessions that are signed in. Each is an empty file, so signing out needs neither disk space nor SQL."""

import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

from labd.store.tokens import hash_of

SESSION_S = 30 * 24 * 3600


class SessionStore:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def create_session(self) -> str:
        """Return the id of a new session, and delete the files of expired sessions."""
        self._directory.mkdir(mode=0o700, exist_ok=True)
        for file in self._directory.iterdir():
            with suppress(FileNotFoundError):
                if file.stat().st_mtime < time.time() - SESSION_S:
                    file.unlink()
        session_id = secrets.token_urlsafe(32)
        self._get_file(session_id).touch(0o600)
        return session_id

    def has_session(self, session_id: str) -> bool:
        return self._get_file(session_id).exists()

    def delete_session(self, session_id: str) -> None:
        """End a session durably, so that a power failure does not restore it."""
        with suppress(FileNotFoundError):
            self._get_file(session_id).unlink()
            descriptor = os.open(self._directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _get_file(self, session_id: str) -> Path:
        return self._directory / hash_of(session_id)
