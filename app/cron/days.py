"""Which dates a cron expression picks. cronsim matches them; Quartz's `L-3`, `15W` and years are added here."""

from calendar import SATURDAY, SUNDAY, monthrange
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from itertools import pairwise

from cronsim import CronSim

from app.cron.timetable import EPOCH


@dataclass(frozen=True)
class MovingDay:
    """A day whose number depends on the month: `L`, `L-3`, `15W`, `LW` or `L-3W`."""

    number: int
    from_end: bool
    nearest_weekday: bool

    def in_month_of(self, other: date) -> int | None:
        first_weekday, length = monthrange(other.year, other.month)
        day = length - self.number if self.from_end else self.number
        if not 1 <= day <= length:
            return None
        weekday = (first_weekday + day - 1) % 7
        if self.nearest_weekday and weekday == SATURDAY:
            return day - 1 if day > 1 else day + 2
        if self.nearest_weekday and weekday == SUNDAY:
            return day + 1 if day < length else day - 2
        return day


@dataclass(frozen=True)
class NthWeekday:
    """`FRI#3`, or `FRIL` when `nth` is None."""

    weekday: int
    nth: int | None


@dataclass(frozen=True)
class Days:
    """Numbers are sorted, and weekday 0 is Sunday."""

    month_days: tuple[int, ...]
    moving_days: tuple[MovingDay, ...]
    weekdays: tuple[int, ...]
    nth_weekdays: tuple[NthWeekday, ...]
    either: bool  # whether it is enough that the day of month or the weekday matches
    months: tuple[int, ...]
    years: tuple[int, ...]
    _by_shape: dict[tuple[int, int], list[int]] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __iter__(self) -> Iterator[date]:
        for year in self.years:
            yield from self._in_year(year)

    def __contains__(self, day: date) -> bool:
        return day.year in self.years and day.month in self.months and day.day in self._in_month(day.year, day.month)

    def closest(self) -> int | None:
        """The fewest days from one date to the next. None if there is only one."""
        gaps = set()
        for earlier, later in pairwise(self):
            gaps.add((later - earlier).days)
            if 1 in gaps:
                break
        return min(gaps, default=None)

    def sample(self) -> list[date]:
        """The dates in one year of each kind. Any two years that begin and end on the same weekdays are alike."""
        kinds = {(date(year, 1, 1).weekday(), date(year, 12, 31).weekday()): year for year in self.years}
        return [day for year in kinds.values() for day in self._in_year(year)]

    def _in_year(self, year: int) -> Iterator[date]:
        return (date(year, month, day) for month in self.months for day in self._in_month(year, month))

    def _in_month(self, year: int, month: int) -> list[int]:
        # Only the first weekday and the length matter, so there are 28 answers at most.
        shape = _, length = monthrange(year, month)
        if shape not in self._by_shape:
            matches = _Matcher(self).match_day
            self._by_shape[shape] = [day for day in range(1, length + 1) if matches(date(year, month, day))]
        return self._by_shape[shape]


class _Matcher(CronSim):
    """cronsim's day rules, with the moving days that it lacks."""

    def __init__(self, days: Days) -> None:
        nth = [f"{day.weekday}#{day.nth}" if day.nth else f"{day.weekday}L" for day in days.nth_weekdays]
        super().__init__(f"0 0 * * {','.join([*map(str, days.weekdays), *nth])}", EPOCH)
        self.days = set(days.month_days)
        self.day_and = not days.either
        self._moving_days = days.moving_days

    def match_dom(self, d: date) -> bool:
        return super().match_dom(d) or any(day.in_month_of(d) == d.day for day in self._moving_days)
