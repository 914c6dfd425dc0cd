"""Cron expressions that CAIPE's own service stored. It read them with APScheduler 3, which differs from Unix cron:

- weekday 0 is Monday;
- the day of month and the weekday must both match;
- `last` is the last day of the month;
- whatever follows a name, a range of names or `last` is ignored, so `mon-fri/2` is `mon-fri`.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from app.cron import fields
from app.cron.days import Days
from app.cron.expression import CronExpression, parse, split
from app.cron.timetable import InvalidSchedule
from app.cron.words import describe_days

_WEEKDAY = replace(fields.UNIX_WEEKDAY, high=6, names=("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"), wraps=False)
_NAMES = re.compile(r"[A-Z]+(?:-[A-Z]+)?")
_NUMBERS = re.compile(r"(?:\*|(?P<first>\d+)(?:-(?P<last>\d+))?)(?:/(?P<step>\d+))?")


def parse_as_caipe(expression: str) -> CronExpression:
    """What the original made of an expression. Raises InvalidSchedule."""
    minute, hour, day, month, weekday = _five_fields(expression)
    day = _each_term(day, lambda term: "LAST" if term.startswith("LAST") else term)
    month = _each_term(month, _without_tail)
    _require_readable(fields.MINUTE, minute)
    _require_readable(fields.HOUR, hour)
    _require_readable(fields.DAY, day.replace("LAST", "1"))
    _require_readable(fields.MONTH, month)
    _require_readable(_WEEKDAY, _each_term(weekday, _without_tail))
    parsed = parse(f"{minute} {hour} {day.replace('LAST', 'L')} {month} {_each_term(weekday, _as_names)}")
    return replace(parsed, days=replace(parsed.days, either=False))


def in_caipe_dialect(expression: str) -> bool:
    try:
        parse_as_caipe(expression)
    except InvalidSchedule:
        return False
    return True


def rewrite_weekdays(expression: str) -> str:
    """The expression with its weekdays as names, which both services read alike. Unchanged if it is unreadable."""
    if not in_caipe_dialect(expression):
        return expression
    *others, weekday = expression.split()
    names = _each_term(weekday.upper(), _as_names)
    return expression if names == weekday.upper() else " ".join([*others, names.lower()])


def numbers_weekdays(expression: str) -> bool:
    return bool(re.fullmatch(r"[\d,/-]+", expression.split()[-1]))


def needs_caipe_rules(expression: str) -> bool:
    """Whether the Unix rules would refuse a rewritten expression, or fire it on other days than the original did."""
    try:
        original = parse_as_caipe(expression)
    except InvalidSchedule:
        return False
    with suppress(InvalidSchedule):
        return parse(expression).days.sample() != original.days.sample()
    return True


def advice_on_days(original_expression: str) -> str | None:
    """A sentence for the owner, if the original fired on other days than the author probably meant."""
    try:
        actual = parse_as_caipe(original_expression).days
        advice = _probably_meant(original_expression)
        meant = parse(advice).days
    except InvalidSchedule:
        return None
    if actual.sample() == meant.sample():
        return None
    return f"It has been firing {describe_days(actual)}; to fire {describe_days(meant)}, use `{advice}`."


def _probably_meant(expression: str) -> str:
    """The Unix reading. It is written differently from what is stored, so that saving it counts as an edit."""
    minute, hour, day, month, weekday = _five_fields(expression)
    day = day.replace("LAST", "L")
    days = parse(f"{minute} {hour} {day} {month} {weekday}").days
    if fields.DAY.is_all(days.month_days):
        day = "*"  # whoever spells out every day does not mean it to override the other field
    if fields.UNIX_WEEKDAY.is_all(days.weekdays):
        weekday = "*"
    elif week := _week_of_month(days):
        day, weekday = "*", f"{fields.UNIX_WEEKDAY.names[days.weekdays[0]].lower()}#{week}"
    elif weekday.startswith("*") or days.nth_weekdays:
        weekday = weekday.lower()  # as names, a star would turn "both must match" into "either"
    elif _each_term(weekday, _as_names) == weekday:
        weekday = ",".join(map(str, days.weekdays)) if days.either and day != "*" else weekday.lower()
    else:
        weekday = fields.UNIX_WEEKDAY.as_names(days.weekdays).lower()
    if month != _each_term(month, _without_tail):
        month = ",".join(map(str, days.months))
    return f"{minute} {hour} {day} {month.lower()} {weekday}"


def _week_of_month(days: Days) -> int | None:
    """The 1 in `1-7 * mon`. Whoever writes that means the first Monday, and not what Unix makes of it."""
    weeks = {tuple(range(7 * week - 6, 7 * week + 1)): week for week in range(1, 5)}
    one_weekday = len(days.weekdays) == 1 and not days.nth_weekdays and not days.moving_days
    return weeks.get(days.month_days) if one_weekday else None


def _five_fields(expression: str) -> list[str]:
    parts = split(expression)
    if len(parts) != 5 or expression.lstrip().startswith("@"):
        raise InvalidSchedule("schedule: CAIPE's rules need 5 fields")
    return parts


def _require_readable(field: fields.CronField, text: str) -> None:
    """The original refused some forms that `parse` takes, and never fired a task that had one."""
    replace(field, wraps=False).values(text)
    for term in text.split(","):
        if _NAMES.fullmatch(term):
            continue
        if not (numbers := _NUMBERS.fullmatch(term)):
            raise field.error(term, "is not a form that CAIPE's rules have")
        first, last = int(numbers["first"] or field.low), int(numbers["last"] or 0) or field.high
        if int(numbers["step"] or 0) > last - first:
            raise field.error(term, "has a step that is longer than its range")


def _each_term(field: str, change: Callable[[str], str]) -> str:
    return ",".join(map(change, field.split(",")))


def _without_tail(term: str) -> str:
    names = _NAMES.match(term)
    return names[0] if names else term


def _as_names(term: str) -> str:
    term = _without_tail(term)
    weekdays = _WEEKDAY.values(term)
    return term if term == "*" or _NAMES.match(term) else _WEEKDAY.as_names(weekdays)
