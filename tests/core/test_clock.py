from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.core.clock import daily_window, parse_when, window
from labd.core.errors import InvalidError
from labd.core.schedules import last_due, next_due

BERLIN = ZoneInfo("Europe/Berlin")  # In 2027 its clocks go forward on 28 March, and back on 31 October.


def utc(text):
    return datetime.fromisoformat(f"2027-{text}").replace(tzinfo=UTC)


def firings(cron, after, count):
    return [after := next_due(cron, after, BERLIN) for _ in range(count)]


def test_a_daily_schedule_keeps_the_labs_time_when_the_clocks_change():
    assert firings("0 22 * * *", utc("03-27 12:00"), 2) == [utc("03-27 21:00"), utc("03-28 20:00")]


def test_a_time_that_the_clocks_skip_still_fires_once():
    assert firings("30 2 * * *", utc("03-27 12:00"), 2) == [utc("03-28 01:00"), utc("03-29 00:30")]


def test_a_time_that_the_clocks_repeat_fires_once():
    assert firings("30 2 * * *", utc("10-30 12:00"), 2) == [utc("10-31 00:30"), utc("11-01 01:30")]
    assert firings("30 2 * * *", utc("10-31 01:10"), 1) == [utc("11-01 01:30")]


@given(st.integers(0, 600), st.sampled_from(["03-27 22:00", "10-30 22:00"]))
def test_an_hourly_schedule_fires_every_real_hour(minutes, start):
    first, second = firings("15 * * * *", at := utc(start) + timedelta(minutes=minutes), 2)
    assert timedelta(0) < first - at <= timedelta(hours=1) == second - first


def test_after_downtime_the_latest_missed_time_is_found():
    assert last_due("0 22 * * MON-FRI", utc("01-10 09:00"), BERLIN) == utc("01-08 21:00")


@pytest.mark.parametrize("cron", ["22:00", "0 25 * * *", "0 0 30 2 *", "* * * * * *"])
def test_a_bad_cron_expression_is_refused_with_an_example(cron):
    with pytest.raises(InvalidError, match="MON-FRI"):
        next_due(cron, utc("01-01 00:00"), BERLIN)


@pytest.mark.parametrize(
    ("at", "opens", "closes"),
    [
        ("01-05 16:00", "01-05 21:00", "01-06 05:00"),
        ("01-05 23:30", "01-05 23:30", "01-06 05:00"),
        ("01-06 05:00", "01-06 21:00", "01-07 05:00"),
        ("03-27 16:00", "03-27 21:00", "03-28 04:00"),
    ],
)
def test_a_night_window(at, opens, closes):
    assert window("22:00:00", "06:00:00", utc(at), BERLIN) == (utc(opens), utc(closes))


def test_a_start_in_the_present_minute_is_now_and_an_earlier_one_tomorrow():
    assert window("22:00:00", None, utc("01-05 21:00:20"), BERLIN) == (utc("01-05 21:00:20"), None)
    assert window("22:00:00", None, utc("01-05 21:02"), BERLIN) == (utc("01-06 21:00"), None)


def test_with_no_start_a_parked_run_waits_for_the_time_of_day_at_which_it_was_submitted():
    submitted = utc("01-05 16:00")
    assert daily_window(None, "08:00:00", submitted, utc("01-05 16:00:01"), BERLIN)[1] == utc("01-06 07:00")
    assert daily_window(None, "08:00:00", submitted, utc("01-06 07:00"), BERLIN)[0] == utc("01-06 16:00")


@pytest.mark.parametrize(
    ("weekdays", "expected_days"),
    [
        ("SAT-SUN", [9, 10, 16]),
        ("sat-sun", [9, 10, 16]),
        ("6-0", [9, 10, 16]),
        ("MON-SUN", [4, 5, 6, 7, 8, 9, 10, 11]),
        ("MON-SUN/2", [4, 6, 8, 10, 11]),
        ("WED,FRI-MON", [4, 6, 8, 9, 10, 11, 13]),
    ],
)
def test_a_weekday_range_may_wrap_around(weekdays, expected_days):
    """4 January 2027 is a Monday."""
    expected = [utc(f"01-{day:02} 21:00") for day in expected_days]
    assert firings(f"0 22 * * {weekdays}", utc("01-04 00:00"), len(expected)) == expected
    assert last_due(f"0 22 * * {weekdays}", utc("01-11 09:00"), BERLIN) == utc("01-10 21:00")


def test_hour_and_month_ranges_may_wrap_around():
    assert [due.hour for due in firings("0 23-1 * * *", utc("01-04 12:00"), 4)] == [22, 23, 0, 22]
    assert [due.month for due in firings("0 12 1 NOV-FEB *", utc("03-04 12:00"), 5)] == [11, 12, 1, 2, 11]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("4 Mar 2027", "2027-03-04T00:00:00"),
        ("2027-03-04", "2027-03-04T00:00:00"),
        ("March 4th, 2027 at 10 pm", "2027-03-04T22:00:00"),
        ("Thursday, 4th of March 2027, 22:30", "2027-03-04T22:30:00"),
        ("04-Sept-2027 9:05\N{NARROW NO-BREAK SPACE}AM", "2027-09-04T09:05:00"),
        ("2027/3/4 6:00", "2027-03-04T06:00:00"),
        ("2027-03-04 22.30", "2027-03-04T22:30:00"),
        ("2027-03-04 10:30 pm", "2027-03-04T22:30:00"),
        ("13.03.2027 22.30", "2027-03-13T22:30:00"),
        ("3/13/2027 12:00 am", "2027-03-13T00:00:00"),
        ("4 Mar 2027 22:00 UTC", "2027-03-04T22:00:00+00:00"),
        ("4 Mar 2027 22:00 -0500", "2027-03-04T22:00:00-05:00"),
    ],
)
def test_an_unambiguous_date_is_parsed(text, expected):
    assert parse_when(text).isoformat() == expected


@given(
    st.dates(date(2000, 1, 1), date(2099, 12, 31)),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y.%m.%d", "%a %d %b %Y", "%B %d, %Y"]),
)
def test_a_date_is_parsed_exactly_or_refused_as_ambiguous(day, date_format):
    text = f"{day:{date_format}} 22:15"
    if date_format[:2] in {"%d", "%m"} and day.month != day.day <= 12:
        with pytest.raises(ValueError, match=f"could be .*{day}"):
            parse_when(text)
    else:
        assert parse_when(text).isoformat() == f"{day}T22:15:00"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Fri 4 Mar 2027", "is a Thursday, not a Friday"),
        ("4 Mar 27", "cannot read"),
        ("4 Mar 22:00", "cannot read"),
        ("30 Feb 2027", "cannot read"),
        ("4 Mar 2027 25:00", "cannot read"),
        ("4 Mar 2027 22:00 CST", "cannot read"),
    ],
)
def test_an_incomplete_or_contradictory_date_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        parse_when(text)
