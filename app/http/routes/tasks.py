"""Routes that manage tasks."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Query, Response

from app.control.tasks.steering import TaskControl
from app.definitions.tasks.models import NewOwner, Saved
from app.definitions.tasks.store import TaskFilter, TaskStore
from app.http.dependencies import CurrentCaller, IfMatch, Mine, tag
from app.http.idempotency import Keyed
from app.http.parts import Part, Providers
from app.http.routing import json_router
from app.http.schemas.tasks import PublicSettings, ResumeRequest, SavedTask, TaskRequest, TaskView, TaskViews
from app.kit.settings import Settings
from app.senders.providers import CAIPE_FORM_PROVIDERS

router = json_router("tasks")


async def _reply(views: Part[TaskViews], response: Response) -> Callable[[Saved], SavedTask]:
    def reply(saved: Saved) -> SavedTask:
        tag(response, saved.task.etag)
        return views.saved(saved)

    return reply


TaskReply = Annotated[Callable[[Saved], SavedTask], Depends(_reply)]


@router.get("/settings")
async def get_settings(settings: Part[Settings], providers: Part[Providers]) -> PublicSettings:
    """What the CAIPE UI's task form needs. It lists only the providers that the form knows."""
    return PublicSettings(
        minimum_schedule_interval_seconds=settings.minimum_schedule_interval_seconds,
        enabled_webhook_providers=[name for name in CAIPE_FORM_PROVIDERS if name in providers],
    )


@router.get("/tasks")
async def list_tasks(
    caller: CurrentCaller,
    tasks: Part[TaskStore],
    views: Part[TaskViews],
    limit: Annotated[int | None, Query(ge=1, le=10_000)] = None,
    cursor: Annotated[str | None, Query(description="The id of the last task on the page before.")] = None,
    owner: Annotated[str | None, Query(description="For an admin: only this owner's.")] = None,
    dynamic_agent_id: str | None = None,
    mine: Mine = False,
) -> list[TaskView]:
    """The caller's tasks, or everyone's for an admin, in the order of their ids."""
    whose = caller.email if mine else caller.scope or owner
    found = tasks.search(TaskFilter(owner=whose, after=cursor, agent=dynamic_agent_id or None), limit)
    return [views.of(task) async for task in found if caller.may_access(task.owner_id)]


@router.post("/tasks", status_code=201)
async def create_task(
    given: TaskRequest, caller: CurrentCaller, control: Part[TaskControl], request: Keyed, reply: TaskReply
) -> SavedTask:
    return reply(await control.create(given, caller, request))


@router.get("/tasks/{task_id}")
async def get_task(
    task_id: str, caller: CurrentCaller, tasks: Part[TaskStore], views: Part[TaskViews], response: Response
) -> TaskView:
    task = await tasks.accessible(task_id, caller)
    tag(response, task.etag)
    return views.of(task)


@router.put("/tasks/{task_id}")
async def update_task(
    task_id: str,
    given: TaskRequest,
    caller: CurrentCaller,
    control: Part[TaskControl],
    expected: IfMatch,
    reply: TaskReply,
) -> SavedTask:
    """Replace the task. A field that the CAIPE UI does not know keeps its value if left out, and null resets it."""
    return reply(await control.update(task_id, given, caller, expected))


@router.delete("/tasks/{task_id}", status_code=204)
async def delete_task(task_id: str, caller: CurrentCaller, control: Part[TaskControl], expected: IfMatch) -> None:
    """Delete the task with its runs and its chat thread, and stop what it has queued or running."""
    await control.delete(task_id, caller, expected)


@router.put("/tasks/{task_id}/owner")
async def hand_over_task(
    task_id: str,
    given: NewOwner,
    caller: CurrentCaller,
    control: Part[TaskControl],
    expected: IfMatch,
    reply: TaskReply,
) -> SavedTask:
    """For an admin: give the task to a new owner. Its id and webhook URL stay, and its secret is replaced."""
    return reply(await control.hand_over(task_id, given, caller, expected))


@router.post("/tasks/{task_id}/pause")
async def pause_task(
    task_id: str, caller: CurrentCaller, control: Part[TaskControl], expected: IfMatch, reply: TaskReply
) -> SavedTask:
    """Keep accepting deliveries but hold them, and skip scheduled fires."""
    return reply(await control.pause(task_id, caller, expected))


@router.post("/tasks/{task_id}/resume")
async def resume_task(
    task_id: str,
    caller: CurrentCaller,
    control: Part[TaskControl],
    expected: IfMatch,
    reply: TaskReply,
    given: ResumeRequest | None = None,
) -> SavedTask:
    """End a pause. The held runs then go in order. A budget's pause cannot be ended while that is spent."""
    return reply(await control.resume(task_id, caller, expected, given.since if given else None))
