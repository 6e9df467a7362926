"""Where the broker is, and how to log in to it."""

from dataclasses import dataclass, field
from typing import Self

from pydantic import Field, field_validator, model_validator

from labd_drivers.device import SettingsPath
from labd_drivers.hub import Host
from labd_drivers.light import LightSettings
from labd_drivers.network import is_loopback


@dataclass(frozen=True)
class Login:
    username: str
    password: str = field(repr=False)

    def usable(self) -> bool:
        return bool(self.username)


class Zigbee2MqttSettings(LightSettings):
    host: Host
    port: int | None = Field(None, ge=1, le=65535, description="1883, or 8883 with TLS.")
    tls: bool = False
    ca_file: SettingsPath | None = Field(None, description="Who signed the broker's certificate; implies TLS.")
    credentials: SettingsPath | None = Field(None, description="Not needed if the broker asks for no password.")
    allow_cleartext: bool = Field(False, description="Send the login to a remote broker without TLS.")
    base_topic: str = "zigbee2mqtt"
    bulb: int | str | None = Field(None, description="Its IEEE address or name; not needed if there is one light.")
    timeout_s: float = Field(12, gt=0, le=600, description="Longer than the 10 s that Zigbee2MQTT gives a bulb.")

    @field_validator("base_topic")
    @classmethod
    def _one_topic(cls, topic: str) -> str:
        if not topic.rstrip("/") or not set(topic).isdisjoint("+#\0"):
            raise ValueError("give the base_topic of Zigbee2MQTT's own configuration, with no wildcard")
        return topic.rstrip("/")

    @model_validator(mode="after")
    def _check_login_encryption(self) -> Self:
        if self.credentials:
            self.check_login_allowed()
        return self

    def check_login_allowed(self) -> None:
        """Raise `ValueError` if a login would cross the network in clear text without `allow_cleartext`."""
        if not (self.encrypted or self.allow_cleartext or is_loopback(self.host)):
            raise ValueError(
                f'the login would reach "{self.host}" in clear text; set tls = true (--tls), '
                "or allow_cleartext = true (--allow-cleartext) on a network that you trust"
            )

    @property
    def encrypted(self) -> bool:
        return self.tls or self.ca_file is not None
