"""Routes for previewing a schedule and for backfilling one."""

from app.control.runs import RunControl
from app.definitions.tasks.schedule_policy import Preview, SchedulePolicy, preview
from app.http.dependencies import CurrentCaller
from app.http.parts import Part
from app.http.routing import json_router
from app.http.schemas.tasks import Backfilled, BackfillRequest, PreviewRequest
from app.kit.clock import now

router = json_router("schedules")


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
