"""Routes for previewing a schedule and for backfilling one."""

from datetime import UTC, datetime
from itertools import islice
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from app.cron.cron_timetable import cron_timetable
from app.cron.dialects import standardize
from app.cron.timetable import InvalidSchedule
from app.cron.zones import time_zone
from app.definitions.tasks.triggers import ZoneName
from app.http.routing import CurrentServices, json_router
from app.kit.clock import now
from app.kit.errors import BadRequest
from app.kit.identity.authenticators import CurrentCaller

router = json_router("schedules")


def _in_our_era(moment: datetime) -> datetime:
    if not 1971 <= moment.year <= 2198:
        raise ValueError("must be in the years 1971 to 2198")
    return moment.astimezone(UTC)


Moment = Annotated[AwareDatetime, AfterValidator(_in_our_era)]


class PreviewRequest(BaseModel):
    schedule: str = Field(max_length=1000, examples=["0 9 * * mon-fri"])
    timezone: ZoneName = "UTC"
    task_id: str | None = Field(None, max_length=1000, description="The task whose times Jenkins's H stands for.")
    after: Moment | None = None
    count: int = Field(5, ge=1, le=1000)


class Preview(BaseModel):
    times: list[datetime]
    description: str
    schedule: str = Field(description="As a task would store it.")
    timezone: str
    problem: str | None = Field(description="Why a task with this schedule would be refused here, if it would.")


class BackfillRequest(BaseModel):
    start: Moment
    end: Moment


class Backfilled(BaseModel):
    scheduled_for: datetime
    run_id: str
    already_ran: bool


@router.post("/schedules/preview")
async def preview_schedule(given: PreviewRequest, _: CurrentCaller, services: CurrentServices) -> Preview:
    try:
        standard = standardize(given.schedule, given.timezone, given.task_id or "")
        zone = time_zone(standard.timezone or given.timezone)
        timetable = cron_timetable(standard.schedule, zone.key)
    except InvalidSchedule as error:
        raise BadRequest(f"The schedule cannot be used: {error}.") from None
    only_an_example = standard.by_task and not given.task_id
    return Preview(
        times=[at.astimezone(zone) for at in islice(timetable.after(given.after or now()), given.count)],
        description=timetable.describe()
        + (", for example: H gives each task its own times" if only_an_example else ""),
        schedule=standard.schedule,
        timezone=zone.key,
        problem=services.schedules.violation(timetable),
    )


@router.post("/tasks/{task_id}/backfill", status_code=202)
async def backfill_task(
    task_id: str, given: BackfillRequest, caller: CurrentCaller, services: CurrentServices
) -> list[Backfilled]:
    """Queue a run for each occurrence in the range that has none. Repeating the request repeats no run."""
    task = await services.tasks.accessible(task_id, caller)
    admitted = await services.firer.backfill(task, given.start, given.end, caller.email)
    return [
        Backfilled(scheduled_for=at, run_id=each.run_id, already_ran=each.duplicate) for at, each in admitted.items()
    ]
