"""Turns the local dates and times of an expression into moments. The rules for clock changes are here.

Times are seconds since the epoch. A local time is what the zone's clocks show, counted as if it were UTC.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from app.cron.expression import CronExpression, Times
from app.cron.timetable import DAY_SECONDS, start_of_year, to_moment
from app.cron.zones import OffsetPeriod, offset_periods

_WINDOW = 32 * DAY_SECONDS  # how far ahead to look for clock changes at a time
_ONCE = Times(hours=(0,), minutes=(0,), seconds=(0,))


@dataclass(frozen=True)
class DayOccurrences:
    """Occurrences on one local date, which can be counted without being listed."""

    origin: int
    times: Times
    indexes: range

    def __len__(self) -> int:
        return len(self.indexes)

    def __getitem__(self, index: int) -> int:
        return self.origin + self.times[self.indexes[index]]

    def __iter__(self) -> Iterator[int]:
        return (self[index] for index in range(len(self)))


def occurrences_by_day(
    expression: CronExpression, zone: ZoneInfo, start: int, end: int | None = None
) -> Iterator[DayOccurrences]:
    """The occurrences in [start, end), in order. Dates that have none are left out."""
    years = expression.days.years
    start = max(start, start_of_year(years[0]) - DAY_SECONDS)
    horizon = start_of_year(years[-1] + 1) + DAY_SECONDS
    end = horizon if end is None else min(end, horizon)
    for window in range(start, end, _WINDOW):
        for period in offset_periods(zone, window, min(window + _WINDOW, end)):
            yield from _in_period(expression, period, window)


def makes_up_skipped_time(expression: CronExpression, period: OffsetPeriod) -> bool:
    """Whether the period begins with an occurrence that stands for times which the clocks jumped over."""
    local_time = period.start + period.offset
    return not expression.wildcard_hour and any(
        _matching(expression, local_time - period.jump, local_time, period.offset)
    )


def _in_period(expression: CronExpression, period: OffsetPeriod, not_before: int) -> Iterator[DayOccurrences]:
    start = max(period.start, not_before)
    if start == period.start and makes_up_skipped_time(expression, period):
        yield DayOccurrences(start, _ONCE, range(1))
        start += 1
    elif period.jump < 0 and not expression.wildcard_hour:
        start = max(start, period.start - period.jump)  # until then, the clocks repeat themselves
    yield from _matching(expression, start + period.offset, period.end + period.offset, period.offset)


def _matching(expression: CronExpression, local_start: int, local_end: int, offset: int) -> Iterator[DayOccurrences]:
    for midnight in range(local_start - local_start % DAY_SECONDS, local_end, DAY_SECONDS):
        if to_moment(midnight).date() in expression.days and (
            indexes := expression.times.indexes(local_start - midnight, local_end - midnight)
        ):
            yield DayOccurrences(midnight - offset, expression.times, indexes)
