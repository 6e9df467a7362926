"""Cron schedules, in the lab's time zone."""

import re
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import BaseModel, Field

from labd.core.errors import InvalidError
from labd.core.schema import Schema

_FIELD_VALUES = (range(60), range(24), range(1, 32), range(1, 13), range(7))
_FIELD_NAMES: tuple[dict[str, int], ...] = (
    {},
    {},
    {},
    dict(zip("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split(), range(1, 13), strict=True)),  # noqa: SIM905
    dict(zip("SUN MON TUE WED THU FRI SAT".split(), range(7), strict=True)),  # noqa: SIM905
)


class ScheduleRequest(Schema):
    cron: str = Field(max_length=200)
    plan: dict[str, Any]
    late_s: float = Field(3600, ge=60, le=1e9)
    """A run that was due while the daemon was down is still made, if it is at most this late."""


class Schedule(BaseModel):
    id: int
    rig: str
    cron: str
    plan: dict[str, Any]
    late_s: float
    submitted_by: str
    next_at: datetime


def next_due(cron: str, after: datetime, zone: ZoneInfo) -> datetime:
    try:
        later = CronSim(_expand_wrapping_ranges(cron), after.astimezone(zone))
        # In a repeated hour, a time that is later on the clock can be earlier in fact.
        return next(due for local in later if (due := local.astimezone(UTC)) > after)
    except (CronSimError, StopIteration, ValueError) as error:
        why = str(error) or "it is never due"
        raise InvalidError(
            f'cron: {why}. Write minute, hour, day, month and weekday, as in "0 22 * * MON-FRI"'
        ) from None


def last_due(cron: str, until: datetime, zone: ZoneInfo) -> datetime:
    earlier = CronSim(_expand_wrapping_ranges(cron), until.astimezone(zone), reverse=True)
    return next(due for local in earlier if (due := local.astimezone(UTC)) <= until)


def _expand_wrapping_ranges(cron: str) -> str:
    """Rewrite each range that wraps around, such as SAT-SUN or the hours 22-6, as a list, which cronsim accepts."""
    fields = cron.upper().split()
    if len(fields) != len(_FIELD_VALUES):
        raise CronSimError("it needs five fields")
    return " ".join(
        ",".join(_expand_term(term, values, names) for term in field.split(","))
        for field, values, names in zip(fields, _FIELD_VALUES, _FIELD_NAMES, strict=True)
    )


def _expand_term(term: str, values: range, names: dict[str, int]) -> str:
    match = re.fullmatch(r"(\w+)-(\w+)(?:/([1-9]\d?))?", term, re.ASCII)
    if not match:
        return term
    start, end = (int(bound) if bound.isdigit() else names.get(bound, -1) for bound in match.group(1, 2))
    if start <= end or start not in values or end not in values:
        return term
    wrapped = [*range(start, values.stop), *range(values.start, end + 1)]
    return ",".join(map(str, wrapped[:: int(match[3] or 1)]))
