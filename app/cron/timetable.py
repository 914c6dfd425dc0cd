"""What every kind of schedule can say about its occurrences. Moments are aware UTC datetimes, in whole seconds."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Protocol

from temporalio.client import ScheduleSpec

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECOND = timedelta(seconds=1)
DAY_SECONDS = 86_400


class InvalidSchedule(ValueError):
    """The text names the field and the reason, and is safe to show to the caller."""


@dataclass(frozen=True)
class OccurrenceRange:
    """A series of consecutive occurrences."""

    first: datetime
    last: datetime
    count: int
    before_last: datetime | None


class Timetable(Protocol):
    def after(self, moment: datetime) -> Iterator[datetime]:
        """The occurrences strictly after `moment`, in order."""

    def between(self, start: datetime, end: datetime) -> OccurrenceRange | None:
        """The occurrences in (start, end], counted without visiting each."""

    @property
    def shortest_gap(self) -> timedelta | None:
        """The least time between consecutive occurrences, clock changes aside. None if there is only one."""

    def describe(self) -> str:
        """The schedule in words."""

    def spec(self) -> ScheduleSpec:
        """A Temporal spec that fires at every occurrence, and perhaps at other times too."""

    def covers(self, moment: datetime) -> bool:
        """Whether `spec()` fires at `moment`."""


def to_seconds(moment: datetime) -> int:
    """Seconds since the epoch, rounded down."""
    return (moment - EPOCH) // SECOND


def to_moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def start_of_year(year: int) -> int:
    return to_seconds(EPOCH.replace(year=year))
