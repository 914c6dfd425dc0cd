"""Rewrites other schedulers' cron expressions as Unix or Quartz cron, the only forms that are stored.

An older release can then read every stored schedule.
"""

import re
from contextlib import suppress
from dataclasses import dataclass

from app.cron import fields
from app.cron.expression import ANY, MAX_LENGTH, parse, split
from app.cron.fields import CronField
from app.cron.timetable import InvalidSchedule
from app.cron.words import describe_days
from app.cron.zones import time_zone
from app.kit.ids import digest

_ZONE = re.compile(r"\s*(?:CRON_)?TZ=(?P<zone>\S*)(?P<rest>.*)", re.IGNORECASE | re.DOTALL)
_EVENTBRIDGE = re.compile(r"\s*cron\((?P<inside>.*)\)\s*", re.IGNORECASE | re.DOTALL)
_PERIOD = re.compile(r"\s*(rate\(|@every\b)", re.IGNORECASE)
_HASHED = re.compile(r"H(?:\((?P<first>\w+)-(?P<last>\w+)\))?(?:/(?P<step>\d+))?")
_NUMBERED_WEEKDAY = re.compile(r"(?<![#\d])\d")  # a step counts too, since it begins at the dialect's first day
# Each field of Jenkins, and the highest value that a bare H takes in it. Every month has a 28th.
_JENKINS = ((fields.MINUTE, 59), (fields.HOUR, 23), (fields.DAY, 28), (fields.MONTH, 12), (fields.UNIX_WEEKDAY, 6))


@dataclass(frozen=True)
class StandardCron:
    schedule: str
    timezone: str | None  # the one that the expression named, if it did
    by_task: bool  # whether another task would get other times


def standardize(schedule: str, timezone: str, task_id: str) -> StandardCron:
    """Raises InvalidSchedule where dialects disagree. What needs no rewriting comes back as it is, and unchecked."""
    zone = None
    if prefixed := _ZONE.fullmatch(schedule):
        schedule, zone = prefixed["rest"].strip(), _zone(prefixed["zone"].strip("\"'"), timezone)
    if _PERIOD.match(schedule):
        raise InvalidSchedule("schedule: for a fixed period, use an interval trigger")
    wrapped = _EVENTBRIDGE.fullmatch(schedule)
    parts = split(wrapped["inside"] if wrapped else schedule)
    by_task = len(parts) == 5 and any(map(_has_hash, parts))
    if wrapped or (len(parts) == 6 and "?" in (parts[2], parts[4])):  # Quartz has no ? as the hour or the month
        schedule = _from_eventbridge(parts)
    elif by_task:
        schedule = _from_jenkins(parts, task_id)
    elif len(parts) in (6, 7) and not _is_quartz(parts):
        schedule = _from_spring(parts)
    if len(schedule) > MAX_LENGTH:
        raise InvalidSchedule(f"schedule: longer than {MAX_LENGTH} characters when it is written out")
    return StandardCron(schedule, zone, by_task)


def _zone(name: str, timezone: str) -> str:
    """A `timezone` of UTC is overridden, because forms send it when nobody chose a zone."""
    named = time_zone(name).key
    if time_zone(timezone).key not in ("UTC", named):
        raise InvalidSchedule(f"schedule: names the zone {named}, but the timezone is {timezone}. Give only one")
    return named


def _is_quartz(parts: list[str]) -> bool:
    return (parts[3] == "?") != (parts[5] == "?")


def _from_eventbridge(parts: list[str]) -> str:
    """It is Quartz without the seconds."""
    if len(parts) != 6:
        raise InvalidSchedule(f"schedule: EventBridge's cron(...) needs 6 fields, ending in the year, not {len(parts)}")
    quartz = ["0", *parts]
    return " ".join(quartz) if _is_quartz(quartz) else _from_spring(quartz)


def _from_spring(parts: list[str]) -> str:
    """It has Quartz's fields, but Unix's weekday numbers and no need of a `?`."""
    second, minute, hour, day, month, weekday, *year = parts

    def quartz(day: str, weekday: str) -> str:
        return " ".join([second, minute, hour, day, month, weekday, *year])

    if not year and any(name in month for name in fields.UNIX_WEEKDAY.names):
        raise InvalidSchedule(
            "schedule: six fields begin with the seconds, so the fifth is the month. "
            f"If the last is a year, write `{' '.join(parts[:5])}`, or `cron({' '.join(parts)})` to keep it"
        )
    if weekday in ANY:
        return quartz("*" if day == "?" else day, "?")
    if day != "*":
        raise _both_restricted()
    if not _NUMBERED_WEEKDAY.search(weekday):
        return quartz("?", weekday)
    readings = {describe_days(parse(f"0 0 * * {names}").days): quartz("?", names) for names in _readings(weekday)}
    if len(readings) > 1:
        choices = ", or ".join(f"`{expression}` to fire {days}" for days, expression in readings.items())
        raise fields.UNIX_WEEKDAY.error(weekday, f"means other days in Spring than in Quartz. Write {choices}")
    return readings.popitem()[1]


def _readings(weekday: str) -> list[str]:
    """The field as names, by Spring's numbers and, if it has them all, by Quartz's."""
    readings = [_weekday_names(f"0 0 * * {weekday.replace('*', '1-7')}")]  # Spring's steps begin on Monday
    with suppress(InvalidSchedule):
        readings.append(_weekday_names(f"0 0 0 ? * {weekday}"))
    return readings


def _weekday_names(expression: str) -> str:
    days, names = parse(expression).days, fields.UNIX_WEEKDAY.names
    nth = (f"{names[day.weekday]}{f'#{day.nth}' if day.nth else 'L'}" for day in days.nth_weekdays)
    return ",".join(filter(None, [fields.UNIX_WEEKDAY.as_names(days.weekdays), *nth]))


def _both_restricted() -> InvalidSchedule:
    return InvalidSchedule(
        "day of month, day of week: schedulers disagree on whether both must match, or either. "
        "Restrict only one, and write weekdays as names, such as MON-FRI, or MON#1 for the month's first Monday"
    )


def _has_hash(text: str) -> bool:
    return any(map(_HASHED.fullmatch, text.split(",")))


def _from_jenkins(parts: list[str], task_id: str) -> str:
    _, _, day, _, weekday = rewritten = [
        ",".join(_unhashed(term, field, highest, task_id) for term in text.split(","))
        for text, (field, highest) in zip(parts, _JENKINS, strict=True)
    ]
    if not (day.startswith(ANY) or weekday.startswith(ANY)):  # Jenkins needs both to match, and Unix either
        raise _both_restricted()
    return " ".join(rewritten)


def _unhashed(term: str, field: CronField, highest: int, task_id: str) -> str:
    if not (hashed := _HASHED.fullmatch(term)):
        return term
    first, last = map(field.value, hashed.group("first", "last")) if hashed["first"] else (field.low, highest)
    if last < first:
        raise field.error(term, "runs backwards")
    span = last - first + 1
    step = int(hashed["step"] or span)
    if not 1 <= step <= span:
        raise field.error(term, f"needs a step from 1 to {span}")
    values = range(first + int(digest([task_id, field.label]), 16) % step, last + 1, step)
    if field.names:
        return field.as_names(field.values(",".join(map(str, values))))
    return f"{values[0]}-{last}/{step}" if len(values) > 1 else str(values[0])
