"""The fields of a cron expression, and the values, ranges and steps that all of them take."""

import re
from dataclasses import dataclass, replace

from app.cron.timetable import InvalidSchedule

_TERM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?|(?=/))(?:/(?P<step>\d+))?")
_LONGEST_QUOTE = 24


@dataclass(frozen=True)
class CronField:
    """Reads upper-case text. `names` stand for the values from `low` on."""

    label: str
    low: int
    high: int
    names: tuple[str, ...] = ()
    wraps: bool = True

    def values(self, text: str) -> tuple[int, ...]:
        """The values of a list of terms, in order."""
        return tuple(sorted({value for term in text.split(",") for value in self._term_values(term)}))

    def value(self, word: str) -> int:
        if word in self.names:
            return self.low + self.names.index(word)
        if word.isdecimal() and self.low <= int(word) <= self.high:
            return int(word)
        names = f" or {self.names[0]}-{self.names[-1]}" if self.names else ""
        raise self.error(word, f"is not in {self.low}-{self.high}{names}")

    def as_names(self, values: tuple[int, ...]) -> str:
        """Sorted values as names, and as ranges of names."""
        named = ([self.names[value - self.low] for value in span] for span in consecutive(values))
        return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else span[0] for span in named)

    def is_all(self, values: tuple[int, ...]) -> bool:
        return len(values) == self._cycle

    def error(self, text: str, reason: str) -> InvalidSchedule:
        quote = text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
        return InvalidSchedule(f"{self.label}: {quote!r} {reason}")

    @property
    def _cycle(self) -> int:
        # Unix has two numbers for Sunday, so a cycle is not always as long as the range of numbers.
        return len(self.names) or self.high - self.low + 1

    def _term_values(self, term: str) -> list[int]:
        match = _TERM.fullmatch(term)
        if not match:
            raise self.error(term, "is not a value, a range or a step")
        step = int(match["step"] or 1)
        if not 1 <= step <= self._cycle:
            raise self.error(term, f"needs a step from 1 to {self._cycle}")

        first = self.value(match["first"]) if match["first"] else self.low
        if match["last"]:
            last = self.value(match["last"])
        else:
            last = first if match["first"] and not match["step"] else self.high
        if last < first:
            if not self.wraps:
                raise self.error(term, "runs backwards")
            last += self._cycle
        return [self.low + (value - self.low) % self._cycle for value in range(first, last + 1, step)]


SECOND = CronField("second", 0, 59)
MINUTE = CronField("minute", 0, 59)
HOUR = CronField("hour", 0, 23)
DAY = CronField("day of month", 1, 31)
MONTH = CronField("month", 1, 12, ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"))
UNIX_WEEKDAY = CronField("day of week", 0, 7, ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"))
QUARTZ_WEEKDAY = replace(UNIX_WEEKDAY, low=1)
YEAR = CronField("year", 1970, 2199, wraps=False)


def as_ranges(values: tuple[int, ...]) -> list[range]:
    """Sorted values as few ranges: one if they are evenly spaced, else one for each consecutive series."""
    if len(values) > 2:
        evenly = range(values[0], values[-1] + 1, values[1] - values[0])
        if tuple(evenly) == values:
            return [evenly]
    return consecutive(values)


def consecutive(values: tuple[int, ...]) -> list[range]:
    """Sorted values as ranges without holes."""
    firsts = [value for value in values if value - 1 not in values]
    lasts = [value for value in values if value + 1 not in values]
    return [range(first, last + 1) for first, last in zip(firsts, lasts, strict=True)]
