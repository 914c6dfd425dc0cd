from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings

from app.cron.cron_timetable import cron_timetable
from tests.support.crons import DAY, HOUR, ZONES, any_crons, awkward_moments, first, listed, utc

NEW_YEAR = utc("2027-01-01T00:00")


@settings(derandomize=True, deadline=None, max_examples=200)
@given(any_crons(), awkward_moments())
def test_the_spec_covers_every_occurrence(cron, place_and_time):
    zone, moment = place_and_time
    timetable = cron.timetable(zone)
    fires = listed(timetable, moment - 3 * HOUR, moment + 3 * HOUR) + first(20, timetable, moment + 3 * HOUR)
    assert [fire for fire in fires if fire.year <= 2100 and not timetable.covers(fire)] == []


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("expression", ["20 0,1,2,23 * * sat,sun", "0 0 0,23 1,L * ?"])
def test_the_spec_holds_for_decades(expression, zone):
    timetable = cron_timetable(expression, zone)
    fires = listed(timetable, NEW_YEAR, utc("2056-01-01"))
    assert [fire for fire in fires if not timetable.covers(fire)] == []


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kathmandu", "Pacific/Kiritimati"])
@pytest.mark.parametrize("expression", ["0 0 13 * fri", "0 0 9 15W * ?", "0 0 0 ? * 6#3", "0 0 0 * * ? 2027"])
def test_without_clock_changes_the_spec_fires_at_nothing_else(expression, zone):
    timetable = cron_timetable(expression, zone)
    start = utc("2026-12-01") - ZoneInfo(zone).utcoffset(NEW_YEAR)
    hours = [start + n * HOUR for n in range(1, 430 * 24)]
    assert list(filter(timetable.covers, hours)) == listed(timetable, start, hours[-1])


def test_extra_fires_stay_within_a_week_of_a_clock_change():
    timetable = cron_timetable("0 9 * * *", "Europe/London")
    covered = filter(timetable.covers, (NEW_YEAR + n * HOUR for n in range(365 * 24)))
    extra = set(covered) - set(listed(timetable, NEW_YEAR, NEW_YEAR + 365 * DAY))
    assert {(fire.month, fire.day) for fire in extra} == {(month, day) for month in (3, 10) for day in range(25, 32)}


def test_a_moment_off_the_schedule_is_not_covered():
    timetable, nine = cron_timetable("0 9 * * *", "UTC"), utc("2027-06-01T09:00")
    assert timetable.covers(nine)
    assert not timetable.covers(nine + timedelta(seconds=1))
    assert not timetable.covers(nine + timedelta(milliseconds=1))


def test_a_plain_expression_is_one_calendar_and_no_text():
    spec = cron_timetable("*/15 * * * *", "Europe/Berlin").spec()
    assert (len(spec.calendars), spec.cron_expressions, spec.time_zone_name) == (1, [], None)


def test_changing_a_spec_does_not_change_the_timetable():
    timetable = cron_timetable("@daily", "UTC")
    timetable.spec().end_at = NEW_YEAR
    assert timetable.spec().end_at is None
