from datetime import timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import given, settings
from hypothesis import strategies as st

from app.cron.cron_timetable import cron_timetable
from app.cron.timetable import OccurrenceRange
from tests.support.crons import DAY, HOUR, ZONES, any_crons, awkward_moments, crons, first, listed, utc, watch_the_clock

NEW_YEAR = utc("2027-01-01T00:00")


@pytest.mark.parametrize(
    ("expression", "zone", "start", "local_times"),
    [
        ("30 2 * * *", "America/New_York", "2027-03-14", "03:00-0400 02:30-0400"),
        ("15 30 2 * * ?", "America/New_York", "2027-03-14", "03:00-0400 02:30-0400"),
        ("*/20 2,3 * * *", "America/New_York", "2027-03-14", "03:00-0400 03:20-0400 03:40-0400 02:00-0400"),
        ("15 2 * * *", "Australia/Lord_Howe", "2027-10-02", "02:30+1100 02:15+1100"),
        ("@daily", "America/Santiago", "2027-09-05", "01:00-0300 00:00-0300"),
        ("30 23 * * sat", "America/Nuuk", "2027-03-27", "00:00-0100 23:30-0100"),
        ("0 9 * * *", "Pacific/Apia", "2011-12-30", "00:00+1400 09:00+1400"),
    ],
)
def test_a_skipped_time_fires_once_at_the_end_of_the_gap(expression, zone, start, local_times):
    assert_local_times(expression, zone, start, local_times)


@pytest.mark.parametrize(
    ("expression", "zone", "start", "local_times"),
    [
        ("30 1 * * *", "America/New_York", "2027-11-07", "01:30-0400 01:30-0500 01:30-0500"),
        ("0 */30 2,3 * * ?", "Europe/Berlin", "2027-10-30T12:00", "02:00+0200 02:30+0200 03:00+0100"),
        ("45 1,2 * * *", "Australia/Lord_Howe", "2027-04-03", "01:45+1100 02:45+1030"),
        ("30 0,23 * * *", "America/Santiago", "2027-04-04", "23:30-0300 00:30-0400"),
    ],
)
def test_a_repeated_time_fires_on_its_first_pass(expression, zone, start, local_times):
    assert_local_times(expression, zone, start, local_times)


def test_asking_during_the_second_pass_does_not_fire_again():
    second_pass = utc("2027-11-07T06:10")
    assert next(cron_timetable("30 1 * * *", "America/New_York").after(second_pass)) == utc("2027-11-08T06:30")


@pytest.mark.parametrize("expression", ["*/30 * * * *", "0,30 * * * *", "0 0/30 0/1 * * ?", "0,30 0-23 * * *"])
@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "America/Santiago"])
def test_a_wildcard_hour_follows_elapsed_time(expression, zone):
    fires = listed(cron_timetable(expression, zone), NEW_YEAR, NEW_YEAR + 365 * DAY)
    assert {later - earlier for earlier, later in pairwise(fires)} == {HOUR / 2}


def assert_local_times(expression, zone, start, local_times):
    fires = first(len(local_times.split()), cron_timetable(expression, zone), utc(start))
    assert " ".join(f"{fire.astimezone(ZoneInfo(zone)):%H:%M%z}" for fire in fires) == local_times


@settings(derandomize=True, deadline=None, max_examples=300)
@given(any_crons(), awkward_moments(), st.integers(-30 * 3600, 2 * 3600))
def test_occurrences_are_those_seen_by_watching_the_clock(cron, place_and_time, lead):
    zone, moment = place_and_time
    start, end = moment + timedelta(seconds=lead), moment + DAY
    timetable = cron.timetable(zone)
    fires = watch_the_clock(cron, zone, start, end)

    assert listed(timetable, start, end) == fires
    before_last = fires[-2] if len(fires) > 1 else None
    assert timetable.between(start, end) == (
        OccurrenceRange(fires[0], fires[-1], len(fires), before_last) if fires else None
    )


@settings(derandomize=True, deadline=None, max_examples=150)
@given(crons())
def test_dates_are_those_found_by_trying_each(cron):
    timetable = cron.timetable("UTC")
    midnights = [NEW_YEAR + n * DAY for n in range(2 * 365)]
    firing = [day for day in midnights if timetable.between(day - HOUR / 3600, day + DAY - HOUR / 3600)]
    assert firing == [day for day in midnights if cron.picks(day.date())]


@pytest.mark.parametrize("expression", ["30 2 * * *", "0 0 * * 0", "15 1-3 L,1 * 6,7", "45 23 */2 * */3"])
@pytest.mark.parametrize("zone", ZONES)
def test_fixed_unix_times_are_those_of_cronsim(expression, zone):
    theirs = islice(CronSim(expression, NEW_YEAR.astimezone(ZoneInfo(zone))), 370)
    ours = first(370, cron_timetable(expression, zone), NEW_YEAR)
    assert [fire.timestamp() for fire in ours] == [fire.timestamp() for fire in theirs]


def test_a_stretch_leaves_out_its_start_and_takes_in_its_end():
    hourly = cron_timetable("@hourly", "UTC")
    end = NEW_YEAR + HOUR
    assert hourly.between(NEW_YEAR, end) == OccurrenceRange(end, end, 1, None)
    assert hourly.between(end, end) is None
    assert hourly.between(end, NEW_YEAR) is None


def test_ten_years_of_seconds_are_counted():
    second, end = timedelta(seconds=1), NEW_YEAR + 3650 * DAY
    stretch = cron_timetable("* * * * * ?", "Australia/Lord_Howe").between(NEW_YEAR, end)
    assert stretch == OccurrenceRange(NEW_YEAR + second, end, 3650 * 86_400, end - second)


@pytest.mark.parametrize(
    ("expression", "gap"),
    [
        ("* * * * * ?", timedelta(seconds=1)),
        ("*/45 * * * *", timedelta(minutes=15)),
        ("0,30 * * * *", timedelta(minutes=30)),
        ("30 1,2 * * *", HOUR),
        ("5,55 0,23 * * *", timedelta(minutes=10)),
        ("5,55 0,23 * * mon", timedelta(minutes=50)),
        ("0 0,23 1,31 1,12 *", HOUR),
        ("0 9 13 * fri", DAY),
        ("@monthly", 28 * DAY),
        ("0 0 29 2 *", 1461 * DAY),
        ("0 0 9 1 1 ? 2030", None),
    ],
)
@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe"])
def test_the_shortest_gap_is_the_real_one_clock_changes_aside(expression, zone, gap):
    assert cron_timetable(expression, zone).shortest_gap == gap


@settings(derandomize=True, deadline=None, max_examples=60)
@given(crons())
def test_the_shortest_gap_is_the_least_of_all_gaps(cron):
    times = sorted(h * 3600 + m * 60 + s for h in cron.hours for m in cron.minutes for s in cron.seconds)
    # The calendar repeats after 28 years, but for the leap day that 2100 leaves out.
    days = [n for n in range(60 * 365) if cron.picks((utc("2070-01-01") + n * DAY).date())]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    gaps += [(later - earlier) * 86_400 + times[0] - times[-1] for earlier, later in pairwise(days)]
    assert cron.timetable("UTC").shortest_gap == timedelta(seconds=min(gaps))
