"""Time zones, seen as a series of periods with one UTC offset each. Times are seconds since the epoch."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

from app.cron.timetable import DAY_SECONDS, SECOND, InvalidSchedule


@dataclass(frozen=True)
class OffsetPeriod:
    """The time in [start, end), during which clocks are `offset` ahead of UTC."""

    start: int
    end: int
    offset: int
    jump: int  # how far the clocks were put forward at `start`; negative if they were put back


def time_zone(name: str) -> ZoneInfo:
    """The name may be in any case. The zone's `key` has its proper spelling."""
    if not (key := _iana_names().get(name.lower())):
        raise InvalidSchedule("timezone: not an IANA name, such as UTC or Europe/London")
    return ZoneInfo(key)


def offset_periods(zone: ZoneInfo, start: int, end: int) -> Iterator[OffsetPeriod]:
    """The periods up to `end`, from a day before `start`, so that a change whose effect lasts into the span is seen."""
    began, jump = start - DAY_SECONDS, 0
    offset = _offset_at(zone, began)
    # zoneinfo does not list its transitions. No zone changes twice in a day, so a daily probe finds them all.
    for earlier, later in pairwise([*range(began, end, DAY_SECONDS), end]):
        if (new_offset := _offset_at(zone, later)) != offset:
            change = _first_with_offset(zone, new_offset, range(earlier, later))
            yield OffsetPeriod(began, change, offset, jump)
            began, offset, jump = change, new_offset, new_offset - offset
    if began < end:
        yield OffsetPeriod(began, end, offset, jump)


def _first_with_offset(zone: ZoneInfo, offset: int, span: range) -> int:
    return span.start + bisect_left(span, True, key=lambda second: _offset_at(zone, second) == offset)


def _offset_at(zone: ZoneInfo, second: int) -> int:
    offset = datetime.fromtimestamp(second, zone).utcoffset()
    return offset // SECOND if offset else 0


@cache
def _iana_names() -> Mapping[str, str]:
    # Some systems keep a link to the machine's own zone among the real ones.
    return {name.lower(): name for name in available_timezones() - {"localtime"}}
