"""Which times of day a cron expression picks."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise

from app.cron.timetable import DAY_SECONDS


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
