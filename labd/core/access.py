"""Who may do what."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

Role = Literal["read", "operate"]
ADMIN = "admin"
"""The name and the role of the daemon's own token, which alone manages tokens and makes backups."""
RANK = {"read": 0, "operate": 1, ADMIN: 2}


class Token(BaseModel):
    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None


class NewToken(Token):
    token: str
    """Shown this once."""
