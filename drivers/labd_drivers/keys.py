"""The private file in which pairing leaves a hub's key, token or password."""

import json
import os
import tempfile
from collections.abc import Awaitable, Callable
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, ClassVar, Protocol

from labd_drivers.device import SetupError


class Key(Protocol):
    """A dataclass of texts."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def usable(self) -> bool: ...


def load[K: Key](kind: type[K], path: Path, label: str, pair_command: str) -> K:
    advice, names = f"run `{pair_command} --out {path}`", [field.name for field in fields(kind)]
    try:
        saved = json.loads(path.read_bytes())
        key = kind(**{name: saved[name] for name in names})
        if all(isinstance(saved[name], str) for name in names) and key.usable():
            return key
    except OSError as error:
        raise SetupError(f"{label}: cannot read {path} ({error.strerror}); {advice}") from error
    except ValueError, LookupError, TypeError:
        pass  # Not chained, since a decoding error can quote the key.
    raise SetupError(f"{label}: {path} holds no usable {' and '.join(names)}; {advice}")


async def save(path: Path, obtain: Callable[[], Awaitable[Key]]) -> None:
    """`path` is left as it was unless a new key is obtained."""
    try:
        # Made first, since a hub tells a key only once; and made with mode 0600.
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".pairing-") as folder:
            descriptor, draft = tempfile.mkstemp(dir=folder)
            with os.fdopen(descriptor, "w") as file:
                json.dump(asdict(await obtain()), file)
                file.flush()
                os.fsync(file.fileno())
            Path(draft).replace(path)
    except OSError as error:
        raise SetupError(f"cannot write {path} ({error.strerror}); choose another place for the key") from error
