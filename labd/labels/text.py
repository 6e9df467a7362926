"""The text of an uploaded file."""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from labd.core.errors import InvalidError


def decode(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidError(f'line {line}: this is not UTF-8 text; save it as UTF-8 (in Excel, "CSV UTF-8")') from None


def printable(text: str, where: str) -> str:
    """A name with a control character looks like another name without being it, and a database may refuse it."""
    if re.search(r"[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff]", text):
        raise InvalidError(f"{where}: {text[:100]!a} has a control character; type it again")
    return unicodedata.normalize("NFC", text)


@contextmanager
def about(where: str) -> Iterator[None]:
    """Puts a file's name, or a place in it, before the message of what goes wrong inside."""
    try:
        yield
    except ValueError as error:
        raise InvalidError(f"{where}: {error}") from None
