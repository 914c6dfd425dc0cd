"""The timetable of a cron expression in a time zone."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from temporalio.client import ScheduleSpec

from app.cron import calendars, words
from app.cron.caipe import parse_as_caipe
from app.cron.expression import CronExpression, parse
from app.cron.occurrences import occurrences_by_day
from app.cron.timetable import SECOND, InvalidSchedule, OccurrenceRange, Timetable, to_moment, to_seconds
from app.cron.zones import time_zone


@lru_cache(maxsize=4096)
def cron_timetable(expression: str, timezone: str, *, caipe_rules: bool = False) -> Timetable:
    """Raises InvalidSchedule. `caipe_rules` is for a stored expression whose weekdays are already names."""
    parsed = parse_as_caipe(expression) if caipe_rules else parse(expression)
    if not any(parsed.days):
        raise InvalidSchedule(f"day of month: never fires, as no date falls {words.describe_days(parsed.days)}")
    return _CronTimetable(parsed, time_zone(timezone))


@dataclass(frozen=True)
class _CronTimetable:
    expression: CronExpression
    zone: ZoneInfo

    def after(self, moment: datetime) -> Iterator[datetime]:
        for day in occurrences_by_day(self.expression, self.zone, to_seconds(moment) + 1):
            yield from map(to_moment, day)

    def between(self, start: datetime, end: datetime) -> OccurrenceRange | None:
        found = list(occurrences_by_day(self.expression, self.zone, to_seconds(start) + 1, to_seconds(end) + 1))
        if not found:
            return None
        newest = [to_moment(day[index]) for day in found[-2:] for index in range(len(day))[-2:]]
        return OccurrenceRange(
            first=to_moment(found[0][0]),
            last=newest[-1],
            count=sum(map(len, found)),
            before_last=newest[-2] if len(newest) > 1 else None,
        )

    def describe(self) -> str:
        return self._description

    def spec(self) -> ScheduleSpec:
        return copy(self._spec)  # a spec is mutable, and this timetable is shared

    def covers(self, moment: datetime) -> bool:
        return calendars.fires_at(self._spec, moment)

    @cached_property
    def _description(self) -> str:
        return f"{words.describe(self.expression)} ({self.zone.key})"

    @cached_property
    def shortest_gap(self) -> timedelta | None:
        gap = self.expression.times.shortest_gap(self.expression.days.closest())
        return None if gap is None else gap * SECOND

    @cached_property
    def _spec(self) -> ScheduleSpec:
        return calendars.compile_spec(self.expression, self.zone)
