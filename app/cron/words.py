"""A cron expression in English. cronsim words the times; it lacks too many of the day rules to word the dates."""

from collections.abc import Callable, Sequence

from cronsim.explain import explain, join

from app.cron import fields
from app.cron.days import Days, MovingDay, NthWeekday
from app.cron.expression import CronExpression
from app.cron.fields import CronField

# Not from the calendar module, whose names follow the locale.
_WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_EVERY_DAY = "every day"
_NTH = ("first", "second", "third", "fourth", "fifth")


def describe(expression: CronExpression) -> str:
    times = expression.times
    clock = (times.seconds, fields.SECOND), (times.minutes, fields.MINUTE), (times.hours, fields.HOUR)
    time_words = explain(f"{' '.join(_terms(values, field) for values, field in clock)} * * *")
    date_words = describe_days(expression.days)
    return time_words if date_words == _EVERY_DAY else f"{time_words.removesuffix(' ' + _EVERY_DAY)} {date_words}"


def describe_days(days: Days) -> str:
    words = _day_rule(days)
    if not fields.MONTH.is_all(days.months):
        months = join(_listed(days.months, lambda month: _MONTHS[month - 1]))
        words += f" in {months}" if words == _EVERY_DAY else f", in {months}"
    if not fields.YEAR.is_all(days.years):
        words += f" in {_years(days.years)}"
    return words


def _terms(values: tuple[int, ...], field: CronField) -> str:
    """The plainest spelling of a field, which cronsim also words best."""
    if len(values) <= 2:
        return ",".join(map(str, values))
    return ",".join(_term(span, field) for span in fields.as_ranges(values))


def _term(span: range, field: CronField) -> str:
    if len(span) == 1 or (len(span) <= 4 and span.step > 1 and span.start != field.low):
        return ",".join(map(str, span))
    whole = span.start == field.low and span[-1] + span.step > field.high
    return ("*" if whole else f"{span[0]}-{span[-1]}") + (f"/{span.step}" if span.step > 1 else "")


def _day_rule(days: Days) -> str:
    any_day, any_weekday = fields.DAY.is_all(days.month_days), fields.UNIX_WEEKDAY.is_all(days.weekdays)
    if (any_day or any_weekday) if days.either else (any_day and any_weekday):
        return _EVERY_DAY
    numbered = _listed(days.month_days, lambda day: f"the {_ordinal(day)}")
    month_days = f"{join([*numbered, *map(_moving_day, days.moving_days)])} of the month"
    # Weeks start on Monday here, so that a weekend is listed in one piece.
    from_monday = tuple(sorted(weekday or 7 for weekday in days.weekdays))
    weekdays = join([*_listed(from_monday, lambda day: _WEEKDAYS[day % 7]), *map(_nth_weekday, days.nth_weekdays)])
    if any_day or any_weekday:
        return f"on {weekdays if any_day else month_days}"
    return f"on {month_days} and on {weekdays}" if days.either else f"on {month_days}, but only on {weekdays}"


def _moving_day(day: MovingDay) -> str:
    if not day.from_end:
        return f"the weekday nearest the {_ordinal(day.number)}"
    if day.number == 0:
        return "the last weekday" if day.nearest_weekday else "the last day"
    words = f"the {_ordinal(day.number + 1)}-to-last day"
    return f"the weekday nearest {words}" if day.nearest_weekday else words


def _nth_weekday(day: NthWeekday) -> str:
    return f"the {_NTH[day.nth - 1] if day.nth else 'last'} {_WEEKDAYS[day.weekday]} of the month"


def _years(years: tuple[int, ...]) -> str:
    span = fields.as_ranges(years)[0]
    if span.step > 1 and len(span) > 4:
        return f"every {_ordinal(span.step)} year from {years[0]} through {years[-1]}"
    return join(_listed(years, str))


def _listed(values: tuple[int, ...], name: Callable[[int], str]) -> list[str]:
    def named(span: Sequence[int]) -> list[str]:
        return [f"{name(span[0])} through {name(span[-1])}"] if len(span) > 2 else [name(value) for value in span]

    return [words for span in fields.consecutive(values) for words in named(span)]


def _ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"
