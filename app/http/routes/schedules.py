"""Routes for previewing a schedule and for backfilling one."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from app.control.runs import RunControl
from app.definitions.tasks.schedule_policy import Preview, SchedulePolicy, preview
from app.definitions.tasks.triggers import ZoneName
from app.http.dependencies import CurrentCaller, Part
from app.http.routing import json_router
from app.kit.clock import now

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


class BackfillRequest(BaseModel):
    start: Moment
    end: Moment


class Backfilled(BaseModel):
    scheduled_for: datetime
    run_id: str
    already_ran: bool


@router.post("/schedules/preview")
async def preview_schedule(given: PreviewRequest, _: CurrentCaller, policy: Part[SchedulePolicy]) -> Preview:
    return preview(given.schedule, given.timezone, given.task_id, given.after or now(), given.count, policy)


@router.post("/tasks/{task_id}/backfill", status_code=202)
async def backfill_task(
    task_id: str, given: BackfillRequest, caller: CurrentCaller, control: Part[RunControl]
) -> list[Backfilled]:
    """Queue a run for each occurrence in the range that has none. Repeating the request repeats no run."""
    admitted = await control.backfill(task_id, given.start, given.end, caller)
    return [
        Backfilled(scheduled_for=at, run_id=each.run_id, already_ran=each.duplicate) for at, each in admitted.items()
    ]
