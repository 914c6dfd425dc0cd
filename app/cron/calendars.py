"""Compiles a cron expression to Temporal calendars that fire at each of its occurrences.

The calendars are in UTC. Given a zone, Temporal uses the server's own zone data, drops skipped times and, east of
Greenwich, cannot name the first pass of a repeated one. So each offset of the zone gets calendars of its own, limited
to the part of the year in which it can apply. Where those parts overlap, some fires are not occurrences.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import cache
from itertools import product
from zoneinfo import ZoneInfo

from temporalio.client import ScheduleCalendarSpec, ScheduleRange, ScheduleSpec

from app.cron import fields
from app.cron.expression import CronExpression
from app.cron.occurrences import makes_up_skipped_time
from app.cron.timetable import DAY_SECONDS, start_of_year, to_moment
from app.cron.zones import OffsetPeriod, offset_periods

# A fixed span, so that a spec does not change with the date. Temporal's calendars end with 2100.
FIRST_YEAR = 2026
LAST_YEAR = 2100

_SHORT_MONTHS = {2: 29, 4: 30, 6: 30, 9: 30, 11: 30}

_Row = tuple[int, ...]
_Block = tuple[tuple[int, ...], ...]  # stands for every row that takes one value from each of its columns


def compile_spec(expression: CronExpression, zone: ZoneInfo) -> ScheduleSpec:
    blocks = [*_ordinary_blocks(expression, zone), *_skipped_time_blocks(expression, zone)]
    spec = ScheduleSpec(calendars=tuple(map(_calendar, sorted(blocks))))
    first, last = expression.days.years[0], expression.days.years[-1]
    if first > fields.YEAR.low:
        spec.start_at = to_moment(start_of_year(first) - max(_dates_by_offset(zone)))
    if last < fields.YEAR.high:
        spec.end_at = to_moment(start_of_year(last + 1) - min(_dates_by_offset(zone)) - 1)
    return spec


def fires_at(spec: ScheduleSpec, moment: datetime) -> bool:
    if moment.microsecond or not (spec.start_at or moment) <= moment <= (spec.end_at or moment):
        return False
    row = _row(moment)
    return any(all(map(_includes, _columns(calendar), row)) for calendar in spec.calendars)


def _ordinary_blocks(expression: CronExpression, zone: ZoneInfo) -> Iterator[_Block]:
    times, in_use = expression.times, _dates_by_offset(zone)
    # Each UTC time of day comes from some offsets, each of which may move it to the day before or after.
    moves_by_time: defaultdict[_Row, list[tuple[int, int]]] = defaultdict(list)
    for offset, hour, minute in product(in_use, times.hours, times.minutes):
        days, second = divmod(hour * 3600 + minute * 60 - offset, DAY_SECONDS)
        moves_by_time[divmod(second // 60, 60)].append((offset, days))

    local_dates = expression.days.sample()

    @cache
    def utc_dates(*moves: tuple[int, int]) -> frozenset[_Row]:
        moved = ((offset, day + timedelta(days)) for offset, days in moves for day in local_dates)
        return frozenset(_date_row(day) for offset, day in moved if (day.month, day.day) in in_use[offset])

    times_by_dates: defaultdict[frozenset[_Row], list[_Row]] = defaultdict(list)
    for time, moves in moves_by_time.items():
        times_by_dates[utc_dates(*moves)].append(time)
    for dates, utc_times in times_by_dates.items():
        for date_block, time_block in product(_blocks(_padded(dates)), _blocks(utc_times)):
            yield *date_block, *time_block, times.seconds


def _skipped_time_blocks(expression: CronExpression, zone: ZoneInfo) -> list[_Block]:
    return _blocks(
        _row(to_moment(period.start)) for period in _periods(zone) if makes_up_skipped_time(expression, period)
    )


@cache
def _periods(zone: ZoneInfo) -> tuple[OffsetPeriod, ...]:
    return tuple(offset_periods(zone, start_of_year(FIRST_YEAR), start_of_year(LAST_YEAR + 1)))


@cache
def _dates_by_offset(zone: ZoneInfo) -> Mapping[int, set[tuple[int, int]]]:
    """For each offset, the UTC months and days on which it applies in any year."""
    in_use: defaultdict[int, set[tuple[int, int]]] = defaultdict(set)
    for period in _periods(zone):
        ordinals = range(to_moment(period.start).toordinal(), to_moment(period.end - 1).toordinal() + 1)
        in_use[period.offset].update((day.month, day.day) for day in map(date.fromordinal, ordinals))
    return dict(in_use)


def _padded(dates: frozenset[_Row]) -> Iterator[_Row]:
    """Adds dates that do not exist, such as 31 April, so that short months can share a calendar with long ones."""
    yield from dates
    for month, day, weekday in dates:
        if day == _SHORT_MONTHS.get(month):
            yield from ((month, later, weekday) for later in range(day + 1, 32))


def _blocks(rows: Iterable[_Row]) -> list[_Block]:
    """Exactly these rows, as few blocks: column by column, join the blocks that differ in nothing else."""
    blocks: list[_Block] = [tuple((value,) for value in row) for row in set(rows)]
    for column in reversed(range(len(blocks[0]) if blocks else 0)):
        joined: defaultdict[tuple[_Block, _Block], list[int]] = defaultdict(list)
        for block in blocks:
            joined[block[:column], block[column + 1 :]] += block[column]
        blocks = [(*before, tuple(sorted(values)), *after) for (before, after), values in joined.items()]
    return blocks


def _date_row(day: date) -> _Row:
    return day.month, day.day, day.isoweekday() % 7


def _row(moment: datetime) -> _Row:
    return *_date_row(moment), moment.hour, moment.minute, moment.second


def _calendar(block: _Block) -> ScheduleCalendarSpec:
    month, day, weekday, hour, minute, second = (
        tuple(ScheduleRange(span[0], span[-1], span.step) for span in fields.as_ranges(values)) for values in block
    )
    return ScheduleCalendarSpec(second, minute, hour, day_of_month=day, month=month, day_of_week=weekday)


def _columns(calendar: ScheduleCalendarSpec) -> tuple[Sequence[ScheduleRange], ...]:
    return calendar.month, calendar.day_of_month, calendar.day_of_week, calendar.hour, calendar.minute, calendar.second


def _includes(ranges: Sequence[ScheduleRange], value: int) -> bool:
    return any(value in range(each.start, each.end + 1, each.step) for each in ranges)
