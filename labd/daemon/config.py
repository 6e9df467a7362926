"""Reads `labd.toml` and the environment, and refuses a bad one before anything moves."""

import os
import re
import tomllib
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from labd.core import places
from labd.core.colors import parse_color
from labd.core.errors import InvalidError
from labd.core.schema import spelling, validate
from labd.core.scoring import Folders
from labd.core.settings import Settings
from labd.rig.devices import Devices
from labd_drivers.network import is_loopback

_TOML_STRING_COMMENT_OR_NO_BREAK_SPACE = re.compile(
    "|".join([r'"""(\\.|[^\\])*?"{3,5}', r"'''.*?'{3,5}", r'"(\\.|[^"\\\n])*"', r"'[^'\n]*'", r"#[^\n]*", "\xa0"]),
    re.DOTALL,
)


@dataclass(frozen=True)
class Config:
    settings: Settings
    devices: Devices
    folders: Folders
    database_url: str


def load(path: Path) -> Config:
    try:
        table = tomllib.loads(_replace_unquoted_no_break_spaces(path.read_text(encoding="utf-8-sig")))
        context = {"folder": path.absolute().parent, "top_level": Settings.model_fields}
        for name, fields in table.items():
            if spelling(name) == "s3" and isinstance(fields, dict) and (secret := os.environ.get("LABD_S3_SECRET_KEY")):
                table[name] = {key: own for key, own in fields.items() if spelling(key) != "secret_key"}
                table[name]["secret_key"] = secret
        settings = validate(Settings, table, context=context)
        _check_dask_encryption(settings)
        _check_extras(settings)
        devices = Devices(settings, context)
        _check_colors(settings, devices)
    except FileNotFoundError:
        raise InvalidError(
            f"there is no {path}; make one with `labd init`, or with `labd sim` for no hardware"
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidError(f"{path}: this is not valid TOML: {error}. Text needs quotes, and 0.5 a point") from None
    except UnicodeDecodeError:
        raise InvalidError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except (InvalidError, OSError) as error:
        raise InvalidError(f"{path}: {error}") from None
    models = _folder("LABD_MODELS") or settings.models or settings.data / "models"
    stored = settings.database.get_secret_value() if settings.database else None
    url = os.environ.get("LABD_DATABASE") or stored or f"sqlite:///{settings.data / places.DATABASE}"
    return Config(settings, devices, Folders(models, _folder("LABD_CACHE") or settings.data / "cache"), url)


def _replace_unquoted_no_break_spaces(text: str) -> str:
    """Replace the no-break spaces of TOML pasted from a web page. A string may be a secret, and is left unchanged."""
    return _TOML_STRING_COMMENT_OR_NO_BREAK_SPACE.sub(lambda token: " " if token[0].isspace() else token[0], text)


def _folder(variable: str) -> Path | None:
    return Path(value).expanduser().absolute() if (value := os.environ.get(variable)) else None


def _check_dask_encryption(settings: Settings) -> None:
    address = urlsplit(settings.dask or "")
    if address.scheme == "tcp" and not is_loopback(address.hostname or "") and not settings.allow_cleartext_dask:
        raise InvalidError(
            f"dask: {settings.dask} sends frames, weights and code in clear text, with no authentication; "
            "use tls://, or set allow_cleartext_dask = true on a network that you trust"
        )


def _check_extras(settings: Settings) -> None:
    for extra, module in (("s3", "boto3"), ("dask", "distributed")):
        if getattr(settings, extra) and not find_spec(module):
            raise InvalidError(f"{extra}: this needs an extra; in labd's folder, run pip install '.[{extra}]'")


def _check_colors(settings: Settings, devices: Devices) -> None:
    for field, color in (("reference", settings.reference.color), ("safe", settings.safe.color)):
        try:
            for light in devices.lights.values():
                light.check(parse_color(color))
        except ValueError as error:
            raise InvalidError(f"{field}.color: {error}") from None
