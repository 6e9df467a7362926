"""Trades the security code on a gateway's label for a key of our own."""

import re
import uuid
from collections.abc import Sequence
from contextlib import aclosing

import pytradfri

from labd_drivers import keys
from labd_drivers.device import SetupError
from labd_drivers.hub import Bulb
from labd_drivers.tradfri import bulbs, credentials
from labd_drivers.tradfri.credentials import Credentials
from labd_drivers.tradfri.gateway import Gateway, KeyRefusedError
from labd_drivers.tradfri.light import TradfriSettings


async def pair(settings: TradfriSettings, code: str) -> None:
    """Save a new identity and key as `settings.credentials`, which is left as it was unless that succeeds."""
    if not re.fullmatch(r"[!-~]{16}", code):
        raise SetupError("the security code has 16 letters and digits; it is on the label under the gateway")
    await keys.save(settings.credentials, lambda: _new_key(settings, code))


async def paired_lights(settings: TradfriSettings) -> Sequence[Bulb]:
    key = credentials.load(settings.credentials, "pairing", settings.host)
    async with aclosing(Gateway("pairing", settings.host, key, settings.gap_s, settings.timeout_s)) as gateway:
        return await bulbs.lights(gateway)


async def _new_key(settings: TradfriSettings, code: str) -> Credentials:
    identity = uuid.uuid4().hex  # An identity can be paired only once.
    command = pytradfri.Gateway.generate_psk(identity)
    label = Credentials("Client_identity", code)
    async with aclosing(Gateway("pairing", settings.host, label, settings.gap_s, settings.timeout_s)) as gateway:
        try:
            reply = await gateway.send(command)
        except KeyRefusedError:
            raise SetupError(f"{gateway.label} refuses that security code; check it against the label") from None
        match reply:
            case {"9091": str(psk)} if psk:
                return Credentials(identity, psk)
        raise gateway.garbled(command)
