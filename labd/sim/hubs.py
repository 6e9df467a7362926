"""What the bench asks of a hub. Each is imported only when it is chosen, since each has libraries of its own."""

import asyncio
import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from labd.sim.folder import Identity
from labd.sim.ledger import Ledger
from labd.sim.options import BenchError, HubKind
from labd.sim.radio import Radio

CLASSES = {"tradfri": "gateway:Gateway", "dirigera": "dirigera:Dirigera", "zigbee2mqtt": "zigbee2mqtt:Bridge"}
RETRANSMISSION_S = 1
"""What a lost packet costs a hub that speaks over TCP."""


@dataclass
class Wiring:
    identity: Identity
    radios: list[Radio]
    ledger: Ledger
    speed: float
    on_new_setting: Callable[[str], None] = lambda lamp: None
    rebooted: asyncio.Event = field(default_factory=asyncio.Event)


class Hub(Protocol):
    greeting: str
    """Where it is, and how to pair with it."""

    def light_settings(self, lamp: str) -> dict[str, Any]:
        """The lamp's table in `labd.toml`, but for the bulb's own delays."""

    async def start(self) -> None:
        """Also writes the file that pairing would have left."""

    async def reboot(self) -> None:
        """Drops every session. It stays deaf for as long as the ledger says."""

    async def stop(self) -> None: ...


def build(kind: HubKind, wiring: Wiring) -> Hub:
    module, name = CLASSES[kind].split(":")
    try:
        hub: Hub = getattr(importlib.import_module(f"labd.sim.{module}"), name)(wiring)
    except ModuleNotFoundError as error:
        package = {"trustme": "trustme", "paho": "paho-mqtt"}.get((error.name or "").split(".")[0])
        if not package:
            raise
        raise BenchError(f"--hub {kind} needs the extra labd[{kind}]; run `pip install {package}`") from None
    return hub


def deadline_s(real_s: float, speed: float) -> float:
    """A driver's deadline, shortened with the delays; but not to where a busy machine would miss it."""
    return min(max(real_s / speed, 1.0), real_s)
