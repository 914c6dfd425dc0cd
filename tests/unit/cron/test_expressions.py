from datetime import UTC, datetime
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.cron.cron_timetable import cron_timetable
from app.cron.expression import MAX_LENGTH
from app.cron.timetable import InvalidSchedule
from app.cron.zones import time_zone
from tests.support.crons import first, utc

FRIDAY = utc("2027-01-01T00:00")


@pytest.mark.parametrize(
    ("expression", "dates"),
    [
        ("0 9 * * 1-5", "01-01 01-04 01-05"),
        ("0 9 * * 0", "01-03 01-10"),
        ("0 9 * * 7", "01-03 01-10"),
        ("0 9 * * 5-7", "01-01 01-02 01-03 01-08"),
        ("0 9 * * sat-mon", "01-02 01-03 01-04 01-09"),
        ("0 9 13 * 5", "01-01 01-08 01-13 01-15"),
        ("0 9 */2 * 5", "01-01 01-15 01-29"),
        ("0 9 ? * mon", "01-04 01-11"),
        ("0 9 1,L * *", "01-01 01-31 02-01 02-28"),
        ("0 9 30 2 mon", "02-01 02-08"),
        ("  0\t9  1 Mar,jUL * \n", "03-01 07-01"),
        ("0 0 9 ? * 2-6", "01-01 01-04 01-05"),
        ("0 0 9 ? * 1", "01-03 01-10"),
        ("0 0 9 ? * 7-2", "01-02 01-03 01-04 01-09"),
        ("0 0 9 ? * L", "01-02 01-09"),
        ("0 0 9 ? * 6L", "01-29 02-26"),
        ("0 0 9 ? * fril", "01-29 02-26"),
        ("0 0 9 ? * 6#3", "01-15 02-19"),
        ("0 0 9 ? * FRI#5", "01-29 04-30"),
        ("0 0 9 L * ?", "01-31 02-28"),
        ("0 0 9 l-3 * ?", "01-28 02-25"),
        ("0 0 9 LW * ?", "01-29 02-26 03-31"),
        ("0 0 9 15W 5,8 ?", "05-14 08-16"),
        ("0 0 9 1W 5 ?", "05-03"),
        ("0 0 9 31W * ?", "01-29 03-31 05-31"),
        ("0 0 9 1 NOV-FEB ?", "01-01 02-01 11-01 12-01"),
        ("0 0 9 1 7/6 ? *", "07-01"),
    ],
)
def test_an_expression_fires_on_the_dates_of_its_dialect(expression, dates):
    expected = [utc(f"2027-{date}T09:00") for date in dates.split()]
    assert first(len(expected), cron_timetable(expression, "UTC"), FRIDAY) == expected


@pytest.mark.parametrize(
    ("expression", "times"),
    [
        ("5/15 * * * *", "00:05 00:20 00:35 00:50 01:05"),
        ("*/60 * * * *", "01:00 02:00"),
        ("0 0 22-2 * * ?", "01:00 02:00 22:00 23:00"),
        ("0 0 21-3/2 * * ?", "01:00 03:00 21:00 23:00"),
        ("/20 * * * * ?", "00:00:20 00:00:40 00:01:00"),
    ],
)
def test_steps_and_ranges_pick_their_times(expression, times):
    expected = [utc(f"2027-01-01T{time}") for time in times.split()]
    assert first(len(expected), cron_timetable(expression, "UTC"), FRIDAY) == expected


@pytest.mark.parametrize(
    ("shorthand", "following"),
    [
        ("@hourly", "2027-01-01T01:00"),
        (" @Daily ", "2027-01-02T00:00"),
        ("@midnight", "2027-01-02T00:00"),
        ("@weekly", "2027-01-03T00:00"),
        ("@MONTHLY", "2027-02-01T00:00"),
        ("@yearly", "2028-01-01T00:00"),
        ("@annually", "2028-01-01T00:00"),
    ],
)
def test_shorthands_fire_at_the_start_of_their_period(shorthand, following):
    assert next(cron_timetable(shorthand, "UTC").after(FRIDAY)) == utc(following)


def test_a_year_field_ends_the_occurrences():
    timetable = cron_timetable("0 0 0 1 1 ? 2020,2030,2199", "Asia/Tokyo")
    assert list(timetable.after(FRIDAY)) == [utc("2029-12-31T15:00"), utc("2198-12-31T15:00")]


def test_a_past_year_is_valid_and_has_nothing_left():
    assert list(cron_timetable("* * * * * ? 2020", "UTC").after(FRIDAY)) == []


def test_any_moment_can_be_asked_about():
    timetable = cron_timetable("@daily", "Pacific/Kiritimati")
    assert next(timetable.after(datetime.min.replace(tzinfo=UTC))).year == 1970
    assert list(timetable.after(datetime.max.replace(tzinfo=UTC))) == []
    assert next(timetable.after(utc("2027-01-01T09:59:59.999"))) == utc("2027-01-01T10:00")


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("", "schedule: needs 5 fields (Unix) or 6 to 7 (Quartz), not 0"),
        ("* * * *", "not 4"),
        ("0 0 0 ? * * * *", "not 8"),
        ("@reboot", "schedule: the shorthands are @yearly"),
        ("@every 5s", "schedule: the shorthands are"),
        ("CRON_TZ=UTC 0 9 * * ?", "second: 'CRON_TZ=UTC' is not a value"),
        ("60 * * * * ?", "second: '60' is not in 0-59"),
        ("60 * * * *", "minute: '60' is not in 0-59"),
        ("1,,2 * * * *", "minute: '' is not a value"),
        ("*/0 * * * *", "minute: '*/0' needs a step from 1 to 60"),
        ("*/90 * * * *", "minute: '*/90' needs a step from 1 to 60"),
        ("? * * * *", "minute: '?' is not a value"),
        ("\ud800 * * * *", "minute: '\\ud800' is not a value"),
        ("9" * 900 + " * * * *", f"minute: '{'9' * 24}...' is not in"),
        ("0 24 * * *", "hour: '24' is not in 0-23"),
        ("0 0 0 * *", "day of month: '0' is not in 1-31"),
        ("0 0 last * *", "day of month: 'LAST' is not in 1-31"),
        ("0 0 0 32W * ?", "day of month: '32' is not in 1-31"),
        ("0 0 0 1-5W * ?", "day of month: '5W' is not in 1-31"),
        ("0 0 0 L-31 * ?", "day of month: 'L-31' goes back more than 30 days"),
        ("0 0 1 June *", "month: 'JUNE' is not in 1-12 or JAN-DEC"),
        ("0 0 * * 8", "day of week: '8' is not in 0-7 or SUN-SAT"),
        ("0 0 0 ? * 0", "day of week: '0' is not in 1-7 or SUN-SAT"),
        ("0 0 0 ? * 6#6", "day of week: '6#6' needs a number from 1 to 5"),
        ("0 0 9 * * *", "needs '?' in exactly one"),
        ("0 0 9 ? * ?", "needs '?' in exactly one"),
        ("0 0 0 * * ? 2200", "year: '2200' is not in 1970-2199"),
        ("0 0 0 * * ? 2031-2030", "year: '2031-2030' runs backwards"),
        ("0 0 30 2 *", "day of month: never fires, as no date falls on the 30th of the month, in February"),
        ("0 0 31 4,6 *", "never fires"),
        ("0 0 0 29 2 ? 2027", "never fires"),
        ("0 0 0 L-30 2 ?", "never fires"),
        ("0 0 0 ? 2 MON#5 2027", "never fires"),
        ("0," * MAX_LENGTH + "0 * * * *", "schedule: longer than 1000 characters"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_refusal_names_the_field_and_the_reason(expression, message):
    with pytest.raises(InvalidSchedule) as refusal:
        cron_timetable(expression, "UTC")
    assert message in str(refusal.value)


_PIECES = st.sampled_from([*"*?/,-#LW0127²٣\0", "31", "MON", "feb", "last"])
_FIELDS = st.sampled_from(["*", "?", "1"]) | st.lists(_PIECES, min_size=1, max_size=4).map("".join)


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(_FIELDS, min_size=1, max_size=2), st.integers(0, 5), st.booleans(), st.booleans())
def test_any_text_is_either_refused_or_usable(garbled, position, quartz, caipe_rules):
    fields = ["0", "0", "9", "*", "*", "?"] if quartz else ["0", "9", "*", "*", "*"]
    fields[position : position + len(garbled)] = garbled
    try:
        timetable = cron_timetable(" ".join(fields), "UTC", caipe_rules=caipe_rules)
    except InvalidSchedule:
        return
    assert timetable.describe()
    assert all(map(timetable.covers, islice(timetable.after(FRIDAY), 2)))


@pytest.mark.parametrize(
    "name",
    ["", "Mars/Olympus", "Europe", "localtime", "/etc/localtime", "../UTC", "UTC\0", "zone.tab"],
)
def test_only_an_iana_name_is_a_time_zone(name):
    with pytest.raises(InvalidSchedule, match="timezone: not an IANA name"):
        cron_timetable("@daily", name)


@pytest.mark.parametrize("name", ["UTC", "Asia/Kathmandu", "US/Pacific", "Etc/GMT+5"])
def test_iana_names_and_their_links_are_time_zones_in_any_case(name):
    assert {time_zone(spelling).key for spelling in (name, name.lower(), name.upper())} == {name}


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("@daily", "At 00:00 every day"),
        ("* * * * * ?", "Every second"),
        ("*/15 * * * *", "Every 15th minute of every hour"),
        ("*/45 * * * *", "At minutes 0 and 45 of every hour"),
        ("0 9 * * 1-5", "At 09:00 on Monday through Friday"),
        ("0 0 9 ? * 2-6", "At 09:00 on Monday through Friday"),
        ("0 9,17 * * 0,6", "At 09:00 and 17:00 on Saturday and Sunday"),
        ("0 9 * jun-aug *", "At 09:00 every day in June through August"),
        ("0 9 11,22 * fri", "At 09:00 on the 11th and the 22nd of the month and on Friday"),
        ("0 9 1-31 * fri", "At 09:00 every day"),
        ("0 0 9 L * ?", "At 09:00 on the last day of the month"),
        ("0 0 9 L-3 * ?", "At 09:00 on the 4th-to-last day of the month"),
        ("0 0 9 LW * ?", "At 09:00 on the last weekday of the month"),
        ("0 0 9 15W * ?", "At 09:00 on the weekday nearest the 15th of the month"),
        ("0 0 9 ? * 6#3", "At 09:00 on the third Friday of the month"),
        ("0 0 9 ? * 6L 2030", "At 09:00 on the last Friday of the month in 2030"),
        ("0 0 9 * * ? 2030-2050/4", "At 09:00 every day in every 4th year from 2030 through 2050"),
    ],
)
def test_a_schedule_is_described_in_words(expression, words):
    assert cron_timetable(expression, "Europe/London").describe() == f"{words} (Europe/London)"
