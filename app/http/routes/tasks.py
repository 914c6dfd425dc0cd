"""Routes that manage tasks."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel

from app.control.tasks.editing import Saved
from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.models import Pause, Task
from app.definitions.tasks.schedule_policy import schedule_in_words
from app.definitions.tasks.schemas import NewOwner, ResumeRequest, SavedTask, TaskRequest, TaskView
from app.execution.safeguards.pausing import shown_ack
from app.http.idempotency import Keyed
from app.http.preconditions import IfMatch, tag
from app.http.routing import CurrentServices, json_router
from app.kit.errors import Conflict
from app.kit.identity.authenticators import CurrentCaller, Mine
from app.kit.storage.mongo import Document
from app.senders.providers import CAIPE_FORM_PROVIDERS
from app.wiring.services import Services

router = json_router("tasks")


class PublicSettings(BaseModel):
    minimum_schedule_interval_seconds: int
    enabled_webhook_providers: list[str]


def _shown(task: Task, services: Services) -> Document:
    derived = {
        "schedule_description": schedule_in_words(task),
        "next_run": services.schedules.next_run(task),
        "chat_conversation_id": services.chat.thread_of(task),
    }
    awaits_secret = services.editor.awaits_secret(task)
    trigger = task.trigger.model_copy(update={"secret_envelope": None}) if awaits_secret else task.trigger
    return vars(task) | derived | {"last_ack": shown_ack(task), "awaits_secret": awaits_secret, "trigger": trigger}


def task_view(task: Task, services: Services) -> TaskView:
    return TaskView(**_shown(task, services))


async def _saved(saved: Saved, services: Services, response: Response) -> SavedTask:
    tag(response, saved.task.etag)
    await services.sync.after_edit(saved.task.id)
    return SavedTask(**_shown(saved.task, services), webhook_setup=saved.webhook_setup)


@router.get("/settings")
async def get_settings(services: CurrentServices) -> PublicSettings:
    """What the CAIPE UI's task form needs. It lists only the providers that the form knows."""
    return PublicSettings(
        minimum_schedule_interval_seconds=services.settings.minimum_schedule_interval_seconds,
        enabled_webhook_providers=[name for name in CAIPE_FORM_PROVIDERS if name in services.providers],
    )


@router.get("/tasks")
async def list_tasks(
    caller: CurrentCaller,
    services: CurrentServices,
    limit: Annotated[int | None, Query(ge=1, le=10_000)] = None,
    cursor: Annotated[str | None, Query(description="The id of the last task on the page before.")] = None,
    owner: Annotated[str | None, Query(description="For an admin: only this owner's.")] = None,
    dynamic_agent_id: str | None = None,
    mine: Mine = False,
) -> list[TaskView]:
    """The caller's tasks, or everyone's for an admin, in the order of their ids."""
    whose = caller.email if mine else caller.scope or owner
    found = services.tasks.search(TaskFilter(owner=whose, after=cursor, agent=dynamic_agent_id or None), limit)
    return [task_view(task, services) async for task in found if caller.may_access(task.owner_id)]


@router.post("/tasks", status_code=201)
async def create_task(
    given: TaskRequest, caller: CurrentCaller, services: CurrentServices, request: Keyed, response: Response
) -> SavedTask:
    return await _saved(await services.editor.create(given, caller, request=request), services, response)


@router.get("/tasks/{task_id}")
async def get_task(task_id: str, caller: CurrentCaller, services: CurrentServices, response: Response) -> TaskView:
    task = await services.tasks.accessible(task_id, caller)
    tag(response, task.etag)
    return task_view(task, services)


@router.put("/tasks/{task_id}")
async def update_task(
    task_id: str,
    given: TaskRequest,
    caller: CurrentCaller,
    services: CurrentServices,
    expected: IfMatch,
    response: Response,
) -> SavedTask:
    """Replace the task. A field that the CAIPE UI does not know keeps its value if left out, and null resets it."""
    return await _saved(await services.editor.update(task_id, given, caller, expected=expected), services, response)


@router.delete("/tasks/{task_id}", status_code=204)
async def delete_task(task_id: str, caller: CurrentCaller, services: CurrentServices, expected: IfMatch) -> None:
    """Delete the task with its runs and its chat thread, and stop what it has queued or running."""
    caller.require_access(await services.tasks.owner_of(task_id))
    if expected.etags:
        await services.tasks.delete_if(task_id, expected)
    await services.sync.delete(task_id)


@router.put("/tasks/{task_id}/owner")
async def hand_over_task(
    task_id: str,
    given: NewOwner,
    caller: CurrentCaller,
    services: CurrentServices,
    expected: IfMatch,
    response: Response,
) -> SavedTask:
    """For an admin: give the task to a new owner. Its id, webhook URL and secret stay."""
    caller.require_admin()
    expected.require((await services.tasks.get(task_id)).etag)  # now too, so that a refusal unshares nothing
    await services.chat.unshare(task_id)
    task = await services.editor.hand_over(task_id, given, expected)
    await services.hand_over.move_runs(task)
    await services.chat.move_thread(task)
    return await _saved(Saved(task), services, response)


@router.post("/tasks/{task_id}/pause")
async def pause_task(
    task_id: str, caller: CurrentCaller, services: CurrentServices, expected: IfMatch, response: Response
) -> SavedTask:
    """Keep accepting deliveries but hold them, and skip scheduled fires."""
    await services.tasks.accessible(task_id, caller)
    task = await services.editor.pause(task_id, Pause(reason=f"Paused by {caller.email}."), expected)
    return await _saved(Saved(task), services, response)


@router.post("/tasks/{task_id}/resume")
async def resume_task(
    task_id: str,
    caller: CurrentCaller,
    services: CurrentServices,
    expected: IfMatch,
    response: Response,
    given: ResumeRequest | None = None,
) -> SavedTask:
    """End a pause. The held runs then go in order. A budget's pause cannot be ended while that is spent."""
    task = await services.tasks.accessible(task_id, caller)
    if task.paused and task.paused.cause == "budget" and (spent := await services.budgets.spent(task)):
        raise Conflict(f"The task cannot be resumed: {spent}. It resumes at midnight UTC, or once the limit is raised.")
    task = await services.editor.pause(task_id, None, expected, given.since if given else None)
    return await _saved(Saved(task), services, response)
