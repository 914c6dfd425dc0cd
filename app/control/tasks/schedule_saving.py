"""A task's schedule on its way in."""

from typing import TypeVar

from app.cron.dialects import standardize
from app.cron.timetable import InvalidSchedule
from app.definitions.tasks.schemas import TaskInput
from app.definitions.tasks.triggers import CronTrigger
from app.kit.errors import BadRequest, concerning

Given = TypeVar("Given", bound=TaskInput)


def with_standard_schedule(given: Given, task_id: str) -> Given:
    """With its cron as it is stored. As in CAIPE, a disabled task may hold one that cannot be used."""
    trigger = given.trigger
    if not isinstance(trigger, CronTrigger):
        return given
    try:
        standard = standardize(trigger.schedule, trigger.timezone, task_id)
    except InvalidSchedule as error:
        if not given.enabled:
            return given
        with concerning("trigger", "schedule"):
            raise BadRequest(f"The schedule cannot be used: {error}.") from None
    changes = {"schedule": standard.schedule} | ({"timezone": standard.timezone} if standard.timezone else {})
    return given.model_copy(update={"trigger": trigger.model_copy(update=changes)})
