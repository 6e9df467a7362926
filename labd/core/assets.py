"""A file that was uploaded or that a run made, and how a plan names one."""

import re
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from labd.core.errors import InvalidError

MAX_UPLOAD_BYTES = 8 * 2**30


class Asset(BaseModel):
    id: int
    name: str
    sha256: str
    bytes: int
    created_at: datetime
    run: int | None = None
    """The run that made it; None for an upload."""
    about: dict[str, Any] | None = None
    """What that run says of it; for an upload, the `directory` that it came from."""

    @property
    def source_path(self) -> str:
        """The path by which its labels and factors are found."""
        directory = (self.about or {}).get("directory")
        return f"{directory}/{self.name.rpartition('/')[2]}" if directory else self.name

    @property
    def virtual(self) -> bool:
        """It was made from a virtual bench's pictures."""
        return bool(self.about and self.about.get("virtual"))


def is_stored(entry: str) -> bool:
    return entry.startswith(("asset:", "frame:", "run:"))


def asset_id(text: str) -> int:
    if match := re.fullmatch(r"asset:([0-9]{1,18})", text):
        return int(match[1])
    raise InvalidError(
        f'"{text}" is not an uploaded file. The daemon opens no path or URL: use `labd run`, which uploads it, '
        'or POST it to /v1/assets and name it as "asset:ID"'
    )
