"""Times as people type them, in the lab's zone."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated
from unicodedata import normalize
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator

_TIME = r"(?P<hour>\d{1,2})(?:[:.h](?P<minute>\d\d)(?::(?P<second>\d\d))?)? ?(?P<half>[ap])?(?(half)\.?m\.?)"
_ISO_DATE_TIME = r"20\d\d[-/]\d\d[-/]\d\d[ T]\d.*"
_DATE_AND_TIME = rf"(?P<date>.+?),? (at )?{_TIME} ?(?P<offset>z|utc|[-+]\d\d:?\d\d)?"
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DATE_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y"),
    *("%Y %b %d", "%d %b %Y", "%b %d %Y"),
    *("%Y %B %d", "%d %B %Y", "%B %d %Y"),
)


def now() -> datetime:
    return datetime.now(UTC)


def parse_when(typed: object) -> time | datetime:
    """Parse a time of day, or a date with its year and an optional time. A date alone is 00:00 on that day."""
    text = f"{typed:.2f}" if isinstance(typed, float) else " ".join(normalize("NFKC", str(typed)[:100]).split())
    if (time_of_day := _parse_time(re.fullmatch(_TIME, text.lower()))) is not None:
        return time_of_day
    if re.fullmatch(_ISO_DATE_TIME, text):
        with suppress(ValueError):
            # fromisoformat would read the minutes of "22.30" as a fraction.
            return datetime.fromisoformat(re.sub(r"(?<=[ T]\d\d)\.", ":", text.replace("/", "-")))
    match = re.fullmatch(_DATE_AND_TIME, text.lower())
    time_of_day = _parse_time(match)
    date_text = match["date"] if match and time_of_day is not None else text.lower()
    dates = sorted(_list_date_readings(date_text))
    if len(dates) > 1:
        raise ValueError(f'"{text}" could be {dates[0]} or {dates[1]}; write the year first, as in 2027-03-01 22:00')
    if not dates:
        raise ValueError(f'cannot read "{text}" as a time; write 22:00, 2027-03-01 22:00 or 1 Mar 2027 22:00')
    return datetime.combine(dates[0], time_of_day or time())


def _parse_time(match: re.Match[str] | None) -> time | None:
    """Return the time in a `match` of `_TIME`, or None if it is invalid or an hour alone."""
    if not match or not (match["minute"] or match["half"]):
        return None
    hour = int(match["hour"])
    if match["half"] and hour <= 12:
        hour = hour % 12 + (12 if match["half"] == "p" else 0)
    offset = (match.groupdict().get("offset") or "").replace("utc", "z").upper()
    try:
        return time.fromisoformat(f"{hour:02}:{match['minute'] or '00'}:{match['second'] or '00'}{offset}")
    except ValueError:
        return None


def _list_date_readings(text: str) -> set[date]:
    """Return every date from 2000 to 2099 that the lower-case `text` can mean."""
    words = re.findall(r"[^-/., ]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b( of\b)?|(?<=\bsep)t\b", "", text))
    weekday = next((name for name in _WEEKDAYS if words and len(words[0]) > 2 and name.startswith(words[0])), None)
    dates = set()
    for date_format in _DATE_FORMATS:
        with suppress(ValueError):
            dates.add(date.strptime(" ".join(words[1:] if weekday else words), date_format))
    dates = {day for day in dates if 2000 <= day.year < 2100}
    consistent_dates = {day for day in dates if weekday in {None, _WEEKDAYS[day.weekday()]}}
    if dates and not consistent_dates:
        raise ValueError(f"{min(dates)} is a {min(dates):%A}, not a {str(weekday).title()}; correct the date")
    return consistent_dates


WhenText = Annotated[str, BeforeValidator(lambda typed: parse_when(typed).isoformat())]


def next_time(when: time | datetime, after: datetime, zone: ZoneInfo) -> datetime:
    """The instant meant by `when`; for a time of day, its first occurrence later than `after`.

    A time that the clocks skip comes an hour later, and one that they repeat counts the first time only.
    """
    if isinstance(when, datetime):
        return when.replace(tzinfo=when.tzinfo or zone).astimezone(UTC)
    today = after.astimezone(zone).date()
    instants = (datetime.combine(today + timedelta(days), when, zone).astimezone(UTC) for days in range(3))
    return next(instant for instant in instants if instant > after)


def window(start_at: str | None, stop_by: str | None, at: datetime, zone: ZoneInfo) -> tuple[datetime, datetime | None]:
    """The first stretch from `at` on in which a run may use the rig: when it opens, and when it closes."""
    opens = at
    if start_at:
        start = parse_when(start_at)
        # The minute that is typed is the minute that it is: "22:00" at 22:00:20 means now, not tomorrow.
        opens = max(at, next_time(start, at - timedelta(minutes=1), zone))
        if isinstance(start, time) and stop_by and isinstance(stop := parse_when(stop_by), time):
            opens = next_time(start, at, zone)
            if next_time(stop, at, zone) <= opens:
                opens = at  # Already inside: 22:00 to 06:00, asked at 23:00.
    return opens, next_time(parse_when(stop_by), opens, zone) if stop_by else None


def daily_window(
    start_at: str | None, stop_by: str, submitted: datetime, at: datetime, zone: ZoneInfo
) -> tuple[datetime, datetime | None]:
    """As `window`, for a run already accepted. With no `start_at`, it opens at the time of day of its submission."""
    start = parse_when(start_at) if start_at else submitted
    if isinstance(parse_when(stop_by), datetime):
        return window(None, stop_by, at, zone)
    if isinstance(start, datetime):
        start = next_time(start, at, zone).astimezone(zone).time()
    return window(start.isoformat("seconds"), stop_by, at, zone)
