"""Turns the local dates and times of an expression into moments. The rules for clock changes are here.

Times are seconds since the epoch. A reading is what a local clock shows, counted as if it were UTC.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from app.cron.expression import Expression
from app.cron.times import Times
from app.cron.timetable import DAY_SECONDS, start_of_year, to_moment
from app.cron.zones import Spell, spells

_WINDOW = 32 * DAY_SECONDS  # how far ahead to look for clock changes at a time
_ONCE = Times(hours=(0,), minutes=(0,), seconds=(0,))


@dataclass(frozen=True)
class Batch:
    """Occurrences on one local date, which can be counted without being listed."""

    origin: int
    times: Times
    indexes: range

    def __len__(self) -> int:
        return len(self.indexes)

    def __getitem__(self, index: int) -> int:
        return self.origin + self.times[self.indexes[index]]

    def __iter__(self) -> Iterator[int]:
        return (self[index] for index in range(len(self)))


def batches(expression: Expression, zone: ZoneInfo, start: int, end: int | None = None) -> Iterator[Batch]:
    """The occurrences in [start, end), in order. No batch is empty."""
    years = expression.days.years
    start = max(start, start_of_year(years[0]) - DAY_SECONDS)
    horizon = start_of_year(years[-1] + 1) + DAY_SECONDS
    end = horizon if end is None else min(end, horizon)
    for window in range(start, end, _WINDOW):
        for spell in spells(zone, window, min(window + _WINDOW, end)):
            yield from _in_spell(expression, spell, window)


def makes_up_skipped_time(expression: Expression, spell: Spell) -> bool:
    """Whether the spell begins with an occurrence that stands for times which the clocks jumped over."""
    reading = spell.start + spell.offset
    return not expression.wildcard_hour and any(_matching(expression, reading - spell.jump, reading, spell.offset))


def _in_spell(expression: Expression, spell: Spell, not_before: int) -> Iterator[Batch]:
    start = max(spell.start, not_before)
    if start == spell.start and makes_up_skipped_time(expression, spell):
        yield Batch(start, _ONCE, range(1))
        start += 1
    elif spell.jump < 0 and not expression.wildcard_hour:
        start = max(start, spell.start - spell.jump)  # until then, the clocks repeat themselves
    yield from _matching(expression, start + spell.offset, spell.end + spell.offset, spell.offset)


def _matching(expression: Expression, first_reading: int, end_reading: int, offset: int) -> Iterator[Batch]:
    for midnight in range(first_reading - first_reading % DAY_SECONDS, end_reading, DAY_SECONDS):
        if to_moment(midnight).date() in expression.days and (
            indexes := expression.times.indexes(first_reading - midnight, end_reading - midnight)
        ):
            yield Batch(midnight - offset, expression.times, indexes)
