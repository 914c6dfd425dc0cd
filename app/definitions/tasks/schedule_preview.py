"""When a schedule would fire, before any task has it."""

from datetime import datetime
from itertools import islice

from pydantic import BaseModel, Field

from app.cron.cron_timetable import cron_timetable
from app.cron.dialects import standardize
from app.cron.zones import time_zone
from app.definitions.tasks.schedule_policy import SchedulePolicy, refusing_invalid_schedule


class Preview(BaseModel):
    times: list[datetime]
    description: str
    schedule: str = Field(description="As a task would store it.")
    timezone: str
    problem: str | None = Field(description="Why a task with this schedule would be refused here, if it would.")


def preview(
    schedule: str, timezone: str, task_id: str | None, after: datetime, count: int, policy: SchedulePolicy
) -> Preview:
    with refusing_invalid_schedule():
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
