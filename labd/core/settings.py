"""The schema of `labd.toml`. Each device's own table is checked by its driver."""

import re
from difflib import get_close_matches
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

import tzlocal
from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from labd.core.colors import ColorText
from labd.core.factors import parse_percent
from labd.core.schema import OneOrMore, Schema, respell, spelling
from labd_drivers.device import SettingsPath
from labd_drivers.hub import Host

Percent = Annotated[float, BeforeValidator(parse_percent)]
Tables = dict[str, dict[str, Any]]
_HOST = r"([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])"
_PORT = r"([1-5]?[0-9]{1,4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])"


class Reference(Schema):
    """The light that a run keeps returning to, and that it uses where a plan names no level or no colour."""

    level: Percent = Field(60, gt=0)
    color: ColorText = "warm-white"


class SafeState(Schema):
    """How the lights are left when no run needs them."""

    level: Percent = 0
    color: ColorText = "warm-white"


class Checks(Schema):
    tolerance_percent: float = Field(1.5, ge=0.5, le=20)
    every_steps: int = Field(25, ge=1)
    every_s: float = Field(120, gt=0)
    attempts: int = Field(8, ge=1, le=100)
    restarts: int = Field(3, ge=0, le=100)
    patience_s: float = Field(120, ge=0)
    silence_s: float = Field(60, gt=0)
    give_up_s: float = Field(12 * 3600, gt=0)


class S3(Schema):
    """Nothing here has a default that leads to somebody's cloud."""

    endpoint: str
    bucket: str = Field(pattern=r"^[A-Za-z0-9_.-]{3,255}$")
    prefix: str = Field("", pattern=r"^[A-Za-z0-9_./-]{0,200}$")
    region: str = Field("us-east-1", pattern=r"^[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?$")
    access_key: str = Field(pattern=r"^[!-~]+$")
    secret_key: SecretStr = Field(min_length=1)
    ca_file: SettingsPath | None = None

    @field_validator("endpoint")
    @classmethod
    def _server(cls, typed: str) -> str:
        if not re.fullmatch(rf"https?://{_HOST}(:{_PORT})?/?", typed.strip(), re.IGNORECASE):
            raise ValueError("give the server alone, with http:// or https://, as in http://nas.lab:8333")
        return typed.strip().rstrip("/").lower()

    @field_validator("prefix")
    @classmethod
    def _folder(cls, typed: str) -> str:
        return typed.strip("/")


class Settings(Schema):
    name: str = Field(min_length=1, max_length=100, pattern=r"^[^/\x00-\x1f]+$")
    data: SettingsPath = Field(default="labd-data", validate_default=True)
    timezone: ZoneInfo = Field(default_factory=tzlocal.get_localzone)
    database: SecretStr | None = None
    models: SettingsPath | None = None
    host: str = "127.0.0.1"
    port: int = Field(8420, ge=0, le=65535)
    tls: bool | None = None
    """By default, on unless `host` is a loopback address and there is no `tls_certificate`."""
    tls_certificate: SettingsPath | None = None
    tls_key: SettingsPath | None = None
    tls_names: OneOrMore[Host] = Field(default_factory=list)
    simulated: bool = False
    speed: float = Field(1, ge=0.01, le=1000)
    min_free_gb: float = Field(2, ge=0)
    copies_gb: float = Field(20, ge=0)
    s3: S3 | None = None
    dask: str | None = None
    allow_cleartext_dask: bool = False
    alerts: OneOrMore[SecretStr] = Field(default_factory=list)
    heartbeat_url: SecretStr | None = None
    reference: Reference = Reference()
    safe: SafeState = SafeState()
    checks: Checks = Checks()
    lux_correction: dict[ColorText, Annotated[float, Field(ge=0.05, le=20)]] = Field(default_factory=dict)
    lights: Tables = Field(default_factory=dict)
    sensors: Tables = Field(default_factory=dict)
    cameras: Tables = Field(default_factory=dict)

    @field_validator("timezone", mode="before")
    @classmethod
    def _zone(cls, typed: object) -> str:
        zones = {spelling(zone): zone for zone in available_timezones()}
        if spelling(typed) not in zones:
            close = get_close_matches(spelling(typed), zones, 1)
            raise ValueError(f'unknown zone: did you mean "{zones[close[0]] if close else "Europe/Berlin"}"?')
        return zones[spelling(typed)]

    @field_validator("heartbeat_url")
    @classmethod
    def _check_heartbeat_url(cls, url: SecretStr) -> SecretStr:
        if not re.fullmatch(
            rf"https?://([^\s/@]+@)?{_HOST}(:{_PORT})?(/[!-~]*)?", url.get_secret_value(), re.IGNORECASE
        ):
            raise ValueError("give an address that starts with https:// or http://")
        return url

    @field_validator("dask")
    @classmethod
    def _scheduler(cls, typed: str) -> str:
        if not (match := re.fullmatch(rf"(tcp://|tls://)?({_HOST}:{_PORT})/?", typed.strip().lower())):
            raise ValueError("give the scheduler's address, as in tcp://head.lab:8786")
        return f"{match[1] or 'tcp://'}{match[2]}"

    @field_validator("lights", "sensors", "cameras", mode="before")
    @classmethod
    def _named(cls, tables: Any) -> Any:
        if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
            raise ValueError("give each device a table with a name of its own, as in [cameras.lifecam]")
        for name in tables:
            if not re.fullmatch(r"[A-Za-z][\w -]{0,39}", name, re.ASCII):
                raise ValueError(f'"{name}" cannot name a device: use letters, digits and _, starting with a letter')
        return {name: respell(table) for name, table in respell(tables).items()}

    @model_validator(mode="after")
    def _consistent(self) -> Settings:
        names = [*self.lights, *self.sensors, *self.cameras]
        if twice := {name for name in names if names.count(name) > 1}:
            raise ValueError(f'two devices are named "{twice.pop()}"; rename one')
        if self.speed != 1 and not self.simulated:
            raise ValueError("speed: only a virtual bench can run faster than life; remove it")
        if self.tls_key and not self.tls_certificate:
            raise ValueError("tls_key: this needs tls_certificate; set both, or neither for a generated certificate")
        return self
