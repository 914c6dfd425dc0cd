"""The timetable of a fixed period."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from temporalio.client import ScheduleIntervalSpec, ScheduleSpec

from app.cron.timetable import DAY_SECONDS, SECOND, InvalidSchedule, OccurrenceRange, to_moment, to_seconds

MAX_PERIOD = timedelta(days=36_500)

_END_OF_TIME = datetime.max.replace(tzinfo=UTC)
_UNITS = (("day", DAY_SECONDS), ("hour", 3600), ("minute", 60), ("second", 1))


@dataclass(frozen=True)
class IntervalTimetable:
    """Fires at `anchor + n * period`, for n from 1. The anchor is rounded down to a second."""

    period: timedelta
    anchor: datetime

    def __post_init__(self) -> None:
        if self.period % SECOND or not SECOND <= self.period <= MAX_PERIOD:
            raise InvalidSchedule(f"interval: must be whole seconds, from 1 second to {MAX_PERIOD.days} days")

    def after(self, moment: datetime) -> Iterator[datetime]:
        return map(to_moment, self._seconds(moment, _END_OF_TIME))

    def between(self, start: datetime, end: datetime) -> OccurrenceRange | None:
        seconds = self._seconds(start, end)
        if not seconds:
            return None
        before_last = to_moment(seconds[-2]) if len(seconds) > 1 else None
        return OccurrenceRange(to_moment(seconds[0]), to_moment(seconds[-1]), len(seconds), before_last)

    @property
    def shortest_gap(self) -> timedelta:
        return self.period

    def describe(self) -> str:
        parts, rest = [], self.period // SECOND
        for unit, length in _UNITS:
            count, rest = divmod(rest, length)
            if count:
                parts.append(f"{count} {unit}{'s' if count > 1 else ''}")
        return f"Every {parts[0].removeprefix('1 ') if len(parts) == 1 else ' '.join(parts)}"

    def spec(self) -> ScheduleSpec:
        # Temporal counts intervals from the epoch.
        phase = to_seconds(self.anchor) * SECOND % self.period
        return ScheduleSpec(
            intervals=[ScheduleIntervalSpec(every=self.period, offset=phase)], start_at=next(self.after(self.anchor))
        )

    def covers(self, moment: datetime) -> bool:
        return not moment.microsecond and to_seconds(moment) in self._seconds(self.anchor, moment)

    def _seconds(self, start: datetime, end: datetime) -> range:
        """The occurrences in (start, end], as seconds since the epoch."""
        anchor, period = to_seconds(self.anchor), self.period // SECOND
        passed = max(0, (to_seconds(start) - anchor) // period)
        return range(anchor + (passed + 1) * period, to_seconds(end) + 1, period)
