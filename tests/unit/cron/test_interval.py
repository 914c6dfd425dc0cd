from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.cron.interval import MAX_PERIOD, IntervalTimetable
from app.cron.timetable import InvalidSchedule, OccurrenceRange
from tests.support.crons import DAY, HOUR, first, listed, utc

CREATED = utc("2027-01-01T10:17:23")
SECOND = timedelta(seconds=1)


def test_the_first_occurrence_is_one_period_after_the_anchor():
    timetable = IntervalTimetable(HOUR, CREATED + timedelta(milliseconds=750))
    assert first(2, timetable, CREATED - DAY) == [CREATED + HOUR, CREATED + 2 * HOUR]
    assert not timetable.covers(CREATED)
    assert timetable.shortest_gap == HOUR


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 50), st.integers(-100, 200), st.integers(-100, 200))
def test_the_phase_is_the_same_whenever_it_is_asked(period, start, end):
    timetable = IntervalTimetable(period * SECOND, CREATED)
    moments = {CREATED + n * SECOND: n for n in range(start + 1, end + 1)}
    fires = [moment for moment, n in moments.items() if n > 0 and n % period == 0]
    start, end = CREATED + start * SECOND, CREATED + end * SECOND

    assert listed(timetable, start, end) == fires
    assert list(filter(timetable.covers, moments)) == fires
    before_last = fires[-2] if len(fires) > 1 else None
    assert timetable.between(start, end) == (
        OccurrenceRange(fires[0], fires[-1], len(fires), before_last) if fires else None
    )


def test_a_century_of_seconds_is_counted():
    assert IntervalTimetable(SECOND, CREATED).between(CREATED, CREATED + 36_500 * DAY).count == 36_500 * 86_400


def test_occurrences_end_with_the_calendar():
    assert list(IntervalTimetable(MAX_PERIOD, CREATED).after(CREATED))[-1].year > 9899
    assert list(IntervalTimetable(SECOND, CREATED).after(datetime.max.replace(tzinfo=UTC))) == []


@pytest.mark.parametrize("period", [timedelta(0), -HOUR, 1.5 * SECOND, MAX_PERIOD + SECOND])
def test_an_unusable_period_is_refused(period):
    with pytest.raises(InvalidSchedule, match="interval: must be whole seconds, from 1 second to 36500 days"):
        IntervalTimetable(period, CREATED)


@pytest.mark.parametrize(
    ("period", "words"),
    [(HOUR, "Every hour"), (HOUR / 2, "Every 30 minutes"), (DAY + 2 * HOUR + SECOND, "Every 1 day 2 hours 1 second")],
)
def test_an_interval_is_described_in_words(period, words):
    assert IntervalTimetable(period, CREATED).describe() == words
