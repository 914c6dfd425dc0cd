"""Whether, and on which timetable, a schedule may fire here."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import TypeVar

from pydantic import BaseModel, Field

from app.cron.cron_timetable import cron_timetable
from app.cron.dialects import standardize
from app.cron.interval import IntervalTimetable
from app.cron.timetable import InvalidSchedule, Timetable
from app.cron.zones import time_zone
from app.definitions.tasks.models import Task, TaskInput
from app.definitions.tasks.triggers import CronTrigger, IntervalTrigger
from app.kit.clock import now
from app.kit.errors import BadRequest, concerning
from app.kit.settings import Settings

Given = TypeVar("Given", bound=TaskInput)


@contextmanager
def _refusing_invalid_schedule(*field: str) -> Iterator[None]:
    try:
        yield
    except InvalidSchedule as error:
        with concerning(*field):
            raise BadRequest(f"The schedule cannot be used: {error}.") from None


def with_standard_schedule(given: Given, task_id: str) -> Given:
    """With its cron as it is stored. As in CAIPE, a disabled task may hold one that cannot be used."""
    if isinstance(trigger := given.trigger, CronTrigger):
        with _refusing_invalid_schedule("trigger", "schedule") if given.enabled else suppress(InvalidSchedule):
            standard = standardize(trigger.schedule, trigger.timezone, task_id)
            changes = {"schedule": standard.schedule} | ({"timezone": standard.timezone} if standard.timezone else {})
            return given.model_copy(update={"trigger": trigger.model_copy(update=changes)})
    return given


def timetable_of(task: Task) -> Timetable | None:
    match task.trigger:
        case CronTrigger(schedule=expression, timezone=zone):
            return cron_timetable(expression, zone, caipe_rules=task.caipe_schedule is not None)
        case IntervalTrigger(period=period):
            return IntervalTimetable(period, task.created_at.replace(microsecond=0))
    return None


def schedule_in_words(task: Task) -> str | None:
    """None for a task that has no schedule, or one that cannot be used."""
    with suppress(InvalidSchedule):
        if timetable := timetable_of(task):
            return timetable.describe()
    return None


@dataclass(frozen=True)
class SchedulePolicy:
    enabled: bool
    minimum_gap: timedelta

    @classmethod
    def of(cls, settings: Settings) -> "SchedulePolicy":
        return cls(settings.scheduling_enabled, timedelta(seconds=settings.minimum_schedule_interval_seconds))

    def violation(self, timetable: Timetable) -> str | None:
        gap = timetable.shortest_gap
        if gap is None or gap >= self.minimum_gap:
            return None
        shortest, minimum = int(gap.total_seconds()), int(self.minimum_gap.total_seconds())
        apart = f"{shortest} second{'s' * (shortest != 1)} apart"
        return f"it fires as little as {apart}, and the minimum here is {minimum} (MINIMUM_SCHEDULE_INTERVAL_SECONDS)"

    def checked(self, task: Task) -> Timetable | None:
        """The task's timetable, if it has one. Raises InvalidSchedule when it could not be followed."""
        timetable = timetable_of(task)
        if timetable and (violation := self.violation(timetable)):
            raise InvalidSchedule(violation)
        return timetable

    def require_usable(self, task: Task) -> None:
        with _refusing_invalid_schedule("trigger", *(["schedule"] if task.trigger.type == "cron" else [])):
            if (timetable := self.checked(task)) and next(timetable.after(now()), None) is None:
                raise InvalidSchedule("its last time has passed")

    def in_force(self, task: Task) -> Timetable | None:
        """The timetable that the task fires on. Stored tasks are checked too, as the minimum may have risen."""
        if self.enabled and task.enabled:
            with suppress(InvalidSchedule):
                return self.checked(task)
        return None

    def next_run(self, task: Task) -> datetime | None:
        timetable = None if task.paused or task.schedule_paused else self.in_force(task)
        upcoming = next(timetable.after(now()), None) if timetable else None
        if upcoming and isinstance(task.trigger, CronTrigger):
            return upcoming.astimezone(time_zone(task.trigger.timezone))
        return upcoming


class Preview(BaseModel):
    times: list[datetime]
    description: str
    schedule: str = Field(description="As a task would store it.")
    timezone: str
    problem: str | None = Field(description="Why a task with this schedule would be refused here, if it would.")


def preview(
    schedule: str, timezone: str, task_id: str | None, after: datetime, count: int, policy: SchedulePolicy
) -> Preview:
    with _refusing_invalid_schedule():
        standard = standardize(schedule, timezone, task_id or "")
        zone = time_zone(standard.timezone or timezone)
        timetable = cron_timetable(standard.schedule, zone.key)
    remark = ", for example: H gives each task its own times" if standard.by_task and not task_id else ""
    return Preview(
        times=[at.astimezone(zone) for at in islice(timetable.after(after), count)],
        description=timetable.describe() + remark,
        schedule=standard.schedule,
        timezone=zone.key,
        problem=policy.violation(timetable),
    )
