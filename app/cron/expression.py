"""Reads a cron expression, in the Unix or the Quartz dialect, into the dates and times that it picks."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise

from app.cron import fields
from app.cron.days import Days, MovingDay, NthWeekday
from app.cron.fields import CronField
from app.cron.timetable import DAY_SECONDS, InvalidSchedule

MAX_LENGTH = 1000
ANY = ("*", "?")

_SHORTHANDS = {
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
    "@MONTHLY": "0 0 1 * *",
    "@WEEKLY": "0 0 * * SUN",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@HOURLY": "0 * * * *",
}
_MOVING_DAY = re.compile(r"L(?:-(?P<before_last>\d+))?W?|(?P<day>\d+)W")
_NTH_WEEKDAY = re.compile(r"(?P<weekday>\d+|[A-Z]{3})(?:L|#(?P<nth>\d+))")
_WILDCARD_HOUR = re.compile(r"\*|0?/")


@dataclass(frozen=True)
class Times:
    """A sorted sequence of seconds since midnight. Items are computed, since there may be 86,400 of them."""

    hours: tuple[int, ...]
    minutes: tuple[int, ...]
    seconds: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.hours) * len(self.minutes) * len(self.seconds)

    def __getitem__(self, index: int) -> int:
        index, second = divmod(index, len(self.seconds))
        hour, minute = divmod(index, len(self.minutes))
        return self.hours[hour] * 3600 + self.minutes[minute] * 60 + self.seconds[second]

    def indexes(self, start: int, end: int) -> range:
        """The indexes of the times in [start, end)."""
        if start <= 0 and end >= DAY_SECONDS:
            return range(len(self))
        return range(bisect_left(self, start), bisect_left(self, end))

    def shortest_gap(self, days_apart: int | None) -> int | None:
        """In seconds, when the closest two dates are `days_apart`; None stands for a single date."""
        days = (0,) if days_apart is None else (0, days_apart)
        gaps: list[int] = []
        span = 0  # from the first to the last time within one value of the next larger unit
        for values, unit in (self.seconds, 1), (self.minutes, 60), (self.hours, 3600), (days, DAY_SECONDS):
            gaps += [(later - earlier) * unit - span for earlier, later in pairwise(values)]
            span += (values[-1] - values[0]) * unit
        return min(gaps, default=None)


@dataclass(frozen=True)
class CronExpression:
    times: Times
    days: Days
    wildcard_hour: bool


def split(expression: str) -> list[str]:
    """The fields, in upper case."""
    if len(expression) > MAX_LENGTH:
        raise InvalidSchedule(f"schedule: longer than {MAX_LENGTH} characters")
    text = expression.strip().upper()
    if text.startswith("@") and text not in _SHORTHANDS:
        raise InvalidSchedule(f"schedule: the shorthands are {', '.join(_SHORTHANDS).lower()}")
    return _SHORTHANDS.get(text, text).split()


def parse(expression: str) -> CronExpression:
    match split(expression):
        case [minute, hour, day, month, weekday]:
            second, year, dialect = "0", "*", fields.UNIX_WEEKDAY
        case [second, minute, hour, day, month, weekday, *rest] if len(rest) <= 1:
            if (day == "?") == (weekday == "?"):
                raise InvalidSchedule(
                    "day of month, day of week: Quartz needs '?' in exactly one of these. "
                    "Write weekdays as names, such as MON-FRI, since its 1 is Sunday"
                )
            weekday = "SAT" if weekday == "L" else weekday  # on its own, Quartz's L is the last day of the week
            year, dialect = rest[0] if rest else "*", fields.QUARTZ_WEEKDAY
        case other:
            raise InvalidSchedule(f"schedule: needs 5 fields (Unix) or 6 to 7 (Quartz), not {len(other)}")

    times = Times(
        seconds=fields.SECOND.values(second), minutes=fields.MINUTE.values(minute), hours=fields.HOUR.values(hour)
    )
    month_days, moving_days = _read_days(day)
    months = fields.MONTH.values(month)
    weekdays, nth_weekdays = _read_weekdays(weekday, dialect)
    either = not day.startswith(ANY) and not weekday.startswith(ANY)
    days = Days(month_days, moving_days, weekdays, nth_weekdays, either, months, fields.YEAR.values(year))
    return CronExpression(times, days, wildcard_hour=len(times.hours) == 24 or bool(_WILDCARD_HOUR.match(hour)))


def _read_days(text: str) -> tuple[tuple[int, ...], tuple[MovingDay, ...]]:
    plain, matches = _split_terms(text, fields.DAY, _MOVING_DAY)
    return plain, tuple(dict.fromkeys(map(_moving_day, matches)))


def _moving_day(match: re.Match[str]) -> MovingDay:
    if match["day"]:
        return MovingDay(fields.DAY.value(match["day"]), from_end=False, nearest_weekday=True)
    before_last = int(match["before_last"] or 0)
    if before_last > 30:
        raise fields.DAY.error(match[0], "goes back more than 30 days")
    return MovingDay(before_last, from_end=True, nearest_weekday=match[0].endswith("W"))


def _read_weekdays(text: str, dialect: CronField) -> tuple[tuple[int, ...], tuple[NthWeekday, ...]]:
    plain, matches = _split_terms(text, dialect, _NTH_WEEKDAY)
    nth_weekdays = dict.fromkeys(_nth_weekday(match, dialect) for match in matches)
    return tuple(value - dialect.low for value in plain), tuple(nth_weekdays)


def _nth_weekday(match: re.Match[str], dialect: CronField) -> NthWeekday:
    nth = int(match["nth"]) if match["nth"] else None
    if nth is not None and not 1 <= nth <= 5:
        raise dialect.error(match[0], "needs a number from 1 to 5 after the #")
    return NthWeekday((dialect.value(match["weekday"]) - dialect.low) % 7, nth)


def _split_terms(text: str, field: CronField, special: re.Pattern[str]) -> tuple[tuple[int, ...], list[re.Match[str]]]:
    """The values of the ordinary terms, and the terms that have a special form."""
    terms = {term: special.fullmatch(term) for term in ("*" if text == "?" else text).split(",")}
    ordinary = [term for term, match in terms.items() if not match]
    return field.values(",".join(ordinary)) if ordinary else (), [match for match in terms.values() if match]
