"""Random cron expressions that know what they mean, and a slow oracle that shares no code with the evaluator."""

from calendar import monthrange
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import cache
from itertools import islice, pairwise, takewhile
from zoneinfo import ZoneInfo

from hypothesis import reject
from hypothesis import strategies as st

from app.cron.cron_timetable import cron_timetable
from app.cron.timetable import InvalidSchedule

MINUTE = timedelta(minutes=1)
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
ZONES = (
    "Australia/Lord_Howe",  # changes by half an hour
    "America/Santiago",  # skips midnight
    "Asia/Kathmandu",  # +05:45
    "America/New_York",
    "Europe/Berlin",
    "Europe/Dublin",  # its daylight saving is negative
    "Africa/Casablanca",
    "Africa/Cairo",
    "America/Havana",  # repeats midnight
    "America/Nuuk",  # skips the last hour of a day
    "America/St_Johns",
    "Antarctica/Troll",  # changes by two hours
    "Pacific/Chatham",  # changes at 02:45
    "Pacific/Kiritimati",  # +14
    "Pacific/Pago_Pago",  # -11
    "UTC",
)
WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")


@dataclass(frozen=True)
class Cron:
    text: str
    seconds: set[int] = field(repr=False)
    minutes: set[int] = field(repr=False)
    hours: set[int] = field(repr=False)
    wildcard_hour: bool = field(repr=False)
    picks: Callable[[date], bool] = field(repr=False)

    def shows(self, clock):
        return clock.minute in self.minutes and clock.hour in self.hours and self.picks(clock.date())

    def timetable(self, zone):
        try:
            return cron_timetable(self.text, zone)
        except InvalidSchedule as refusal:
            if "never fires" not in str(refusal):
                raise
            reject()


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def first(count, timetable, moment):
    return list(islice(timetable.after(moment), count))


def listed(timetable, start, end):
    return list(takewhile(lambda moment: moment <= end, timetable.after(start)))


def watch_the_clock(cron, zone, start, end):
    """The occurrences in (start, end], by looking at a local clock once a minute."""
    fires = set()
    now = start.replace(second=0) - 3 * HOUR
    latest = _clock(now - MINUTE, zone)
    while now <= end:
        clock = _clock(now, zone)
        if cron.shows(clock) and (cron.wildcard_hour or clock > latest):
            fires.update(now + timedelta(seconds=second) for second in cron.seconds)
        skipped = (latest + n * MINUTE for n in range(1, (clock - latest) // MINUTE))
        if not cron.wildcard_hour and any(map(cron.shows, skipped)):
            fires.add(now)
        latest, now = max(latest, clock), now + MINUTE
    return sorted(fire for fire in fires if start < fire <= end)


@cache
def clock_changes(zone, year):
    """Moments within an hour of each change."""
    hours = (datetime(year, 1, 1, tzinfo=UTC) + n * HOUR for n in range(365 * 24))
    return [later for earlier, later in pairwise(hours) if _clock(later, zone) - _clock(earlier, zone) != HOUR]


def _clock(moment, zone):
    return moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)


@st.composite
def awkward_moments(draw):
    """A zone, and a moment at one of its clock changes or at the turn of a month."""
    zone, year = draw(st.sampled_from(ZONES)), draw(st.sampled_from([2027, 2028, 2040]))
    turns = [datetime(year, month, 1, tzinfo=UTC) for month in (1, 3, 5)]
    return zone, draw(st.sampled_from(clock_changes(zone, year) * 3 + turns))


@st.composite
def _terms(draw, low, high, likely=()):
    """A list of terms, and its values."""
    cycle = list(range(low, high + 1))
    value = st.sampled_from([*likely * 8, *cycle])
    texts, values = [], set()
    for _ in range(draw(st.integers(1, 2))):
        start, stop, step = draw(value), draw(value), draw(st.integers(2, len(cycle) - 1))
        onwards = cycle[start - low :] + cycle[: start - low]
        span = onwards[: onwards.index(stop) + 1]
        forms = [
            (f"{start}", [start]),
            (f"{start}-{stop}", span),
            (f"{start}-{stop}/{step}", span[::step]),
            (f"{start}/{step}", cycle[start - low :: step]),
            (f"*/{step}", cycle[::step]),
            ("*", cycle),
        ]
        text, picked = draw(st.sampled_from(forms))
        texts.append(text)
        values.update(picked)
    return ",".join(texts), values


def _length(day):
    return monthrange(day.year, day.month)[1]


def _nearest_weekday(day, target):
    working = [number for number in range(1, _length(day) + 1) if day.replace(day=number).weekday() < 5]
    return 1 <= target <= _length(day) and day.day == min(working, key=lambda number: abs(number - target))


@st.composite
def _month_days(draw):
    text, values = draw(_terms(1, 31, likely=(1, 31)))
    number, back = draw(st.integers(1, 31)), draw(st.integers(1, 30))
    forms = [
        (text, lambda day: day.day in values),
        ("L", lambda day: (day + DAY).day == 1),
        (f"L-{back}", lambda day: day.day == _length(day) - back),
        ("LW", lambda day: _nearest_weekday(day, _length(day))),
        (f"L-{back}W", lambda day: _nearest_weekday(day, _length(day) - back)),
        (f"{number}W", lambda day: _nearest_weekday(day, number)),
    ]
    return draw(st.sampled_from(forms))


@st.composite
def _weekdays(draw, sunday):
    text, values = draw(_terms(1, 7))
    weekday, nth = draw(st.integers(0, 6)), draw(st.integers(1, 5))
    word = draw(st.sampled_from([WEEKDAYS[weekday], weekday + sunday]))

    def is_it(day):
        return day.isoweekday() % 7 == weekday

    forms = [
        (f"{word}", is_it),
        (f"{word}L", lambda day: is_it(day) and (day + 7 * DAY).month != day.month),
        (f"{word}#{nth}", lambda day: is_it(day) and 7 * (nth - 1) < day.day <= 7 * nth),
    ]
    if sunday == 1:
        forms.append((text, lambda day: day.isoweekday() % 7 + 1 in values))
    elif "*" not in text:
        forms.append((text, lambda day: day.isoweekday() in values))
    return draw(st.sampled_from(forms))


@st.composite
def crons(draw, *, every_day=False):
    quartz = draw(st.booleans())
    second, seconds = draw(st.sampled_from([("0", {0}), ("10,50", {10, 50})])) if quartz else ("0", {0})
    minute, minutes = draw(_terms(0, 59, likely=(0, 30, 45)))
    hour, hours = draw(_terms(0, 23, likely=(23, 0, 1, 2, 3)))

    anything = ("*", lambda _: True)
    month, months = ("*", range(1, 13)) if every_day or draw(st.booleans()) else draw(_terms(1, 12))
    day, by_day = anything if every_day or draw(st.booleans()) else draw(_month_days())
    open_weekday = every_day or (quartz and day != "*") or draw(st.booleans())
    weekday, by_weekday = anything if open_weekday else draw(_weekdays(sunday=int(quartz)))
    combine = all if day.startswith("*") or weekday.startswith("*") else any

    if quartz:
        day, weekday = (day, "?") if weekday == "*" else ("?", weekday)
    return Cron(
        text=" ".join([second] * quartz + [minute, hour, day, month, weekday]),
        seconds=seconds,
        minutes=minutes,
        hours=hours,
        wildcard_hour=hour.startswith(("*", "0/")) or len(hours) == 24,
        picks=cache(lambda day: day.month in months and combine([by_day(day), by_weekday(day)])),
    )


def any_crons():
    """Half of them fire every day, so that they meet the clock changes."""
    return crons(every_day=True) | crons()
