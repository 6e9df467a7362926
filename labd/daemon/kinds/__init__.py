"""The kinds of run that need no hardware: a module for each, named after it."""

from importlib import import_module
from typing import Any, Protocol, cast

from labd.core.scoring import Identity
from labd.daemon.house import House
from labd.daemon.kinds.job import Job, Layout


class Kind(Protocol):
    async def lay_out(self, house: House, plan: Any, seed: int, detectors: list[Identity]) -> Layout:
        """Refuses a bad plan. It writes nothing, since a dry run stops here."""

    async def carry_out(self, job: Job[Any]) -> None:
        """Does what is left of the run. It may be cancelled at any await, and is called again after a crash."""


def of(kind: str) -> Kind:
    return cast(Kind, import_module(f"{__name__}.{kind}"))
