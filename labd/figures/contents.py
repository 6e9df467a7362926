"""What a figure or a report is drawn from: plain data, so that any process can draw it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from labd.core.runs import Event, RunDetail

if TYPE_CHECKING:
    import pandas as pd

Read = Callable[..., "pd.DataFrame"]
"""Takes a table's name and, as keywords, the parameters of its query; it is bound to one run."""
Fetch = Callable[[int], bytes]
"""An asset's file."""


class Chart(BaseModel, frozen=True):
    name: str
    title: str
    measure: str
    """`confidence`, `map`, `lux` or `timeline`; or one that `kind` knows."""
    kind: str | None = None
    """Set if that kind of run gathers and draws it, in `figures.kinds`."""
    subject: str | None = None
    """Which of several things it shows, such as a background."""
    factor: str | None = None
    series: tuple[str, ...] = ()
    """Factors that get a line each."""
    pooled: tuple[str, ...] = ()
    """Other factors that vary, and are pooled in each point."""
    detector: str | None = None
    camera: str | None = None

    @property
    def by(self) -> tuple[str, ...]:
        return (*([self.factor] if self.factor else []), *self.series)


@dataclass(frozen=True)
class Drawing:
    chart: Chart
    rows: pd.DataFrame
    note: str
    pictures: dict[str, bytes] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Contents:
    run: RunDetail
    zone: str
    trials: pd.DataFrame
    drawings: list[Drawing]
    events: list[Event]
