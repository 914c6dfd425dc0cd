"""Routes that manage tasks."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from fastapi import Depends, Query, Response
from pydantic import BaseModel, Field, model_validator

from app.control.tasks.consent import ConsentNotes
from app.control.tasks.secrets import WebhookSecrets
from app.control.tasks.steering import TaskControl
from app.definitions.playbooks.library import Library, Unaccepted
from app.definitions.playbooks.models import PlaybookRef
from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.models import Ack, NewOwner, Pause, Saved, Task, TaskDefinition, TaskInput
from app.definitions.tasks.schedule_policy import SchedulePolicy, schedule_in_words
from app.definitions.tasks.store import TaskStore
from app.definitions.tasks.triggers import StoredTrigger
from app.http.dependencies import CurrentCaller, IfMatch, InTeam, Mine, Part, Providers, tag
from app.http.idempotency import Keyed
from app.http.routing import json_router
from app.kit.fields import Instant, without
from app.kit.identity.access import Permission, allows, scope_of
from app.kit.settings import Settings
from app.outputs.chat import ChatThreads
from app.senders.providers import CAIPE_FORM_PROVIDERS

router = json_router("tasks")


class TaskView(TaskDefinition):
    id: str
    key: str = Field(description="What a file calls it. Unique in its team, or else among its owner's tasks.")
    metadata: dict[str, Any] = Field({}, exclude=True)
    trigger: StoredTrigger
    owner_id: str | None
    owner_sub: str | None
    last_ack: Ack | None
    paused: Pause | None
    schedule_paused: bool
    awaits_secret: bool = Field(description="The sender issues the secret, and it has not been given yet.")
    schedule_description: str | None = Field(description="A cron or interval trigger, in words.")
    next_run: datetime | None
    chat_conversation_id: str | None
    unaccepted: list[Unaccepted] = Field(
        [],
        exclude_if=lambda versions: not versions,
        description="Of a task read by itself: newer playbook versions, which wait for someone to take it over.",
    )
    latest_versions: list[PlaybookRef] = Field(
        [],
        exclude_if=lambda versions: not versions,
        description="Of a task read by itself: the playbook versions that taking it over would agree to.",
    )


class SavedTask(TaskView):
    webhook_setup: dict[str, str] | None = Field(
        None,
        exclude_if=lambda setup: setup is None,
        description="Only when this call made a secret. It is empty if the sender issues the secret itself.",
    )
    notes: ConsentNotes = Field([])


class TaskRequest(TaskInput):
    """A task as it was read is one too: the fields that only the service sets are ignored."""

    @model_validator(mode="before")
    @classmethod
    def _without_read_only_fields(cls, given: object) -> object:
        if isinstance(given, dict) and "trigger" in given:
            given = given | {"trigger": without(given["trigger"], ("has_secret", "previous_secret_expires_at"))}
        return without(given, SavedTask.model_fields.keys() - TaskInput.model_fields.keys())


class TakeOverRequest(BaseModel):
    latest_versions: list[PlaybookRef] | None = Field(
        None, description="The task's, as they were read. Taking it over is refused with 412 if there is a newer one."
    )


class ResumeRequest(TakeOverRequest):
    since: Instant | None = Field(None, description="The `paused.since` that was seen. Another pause is not ended.")


@dataclass(frozen=True)
class TaskViews:
    """Adds to a task what is derived and not stored."""

    schedule_policy: SchedulePolicy
    chat: ChatThreads
    secrets: WebhookSecrets

    def of(self, task: Task) -> TaskView:
        return TaskView(**self._fields(task))

    def saved(self, saved: Saved) -> SavedTask:
        return SavedTask(**self._fields(saved.task), webhook_setup=saved.webhook_setup, notes=list(saved.notes))

    def _fields(self, task: Task) -> dict[str, Any]:
        awaits_secret = self.secrets.awaits_secret(task)
        return vars(task) | {
            "schedule_description": schedule_in_words(task),
            "next_run": self.schedule_policy.next_run(task),
            "chat_conversation_id": self.chat.thread_of(task),
            "last_ack": _shown_ack(task),
            "awaits_secret": awaits_secret,
            "trigger": task.trigger.model_copy(update={"secret_envelope": None}) if awaits_secret else task.trigger,
        }


def _shown_ack(task: Task) -> Ack | None:
    """The CAIPE UI knows nothing of pauses but shows this. The stored ack stays as it is."""
    if task.paused is None:
        return task.last_ack
    ack = task.last_ack or Ack(ack_status="warn", ack_at=task.paused.since.isoformat())
    status = "failed" if ack.ack_status == "failed" else "warn"
    return ack.model_copy(update={"ack_status": status, "ack_detail": f"{task.paused.reason} {ack.ack_detail}".strip()})


class PublicSettings(BaseModel):
    minimum_schedule_interval_seconds: int
    enabled_webhook_providers: list[str]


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
    owner: Annotated[str | None, Query(description="Only this owner's.")] = None,
    dynamic_agent_id: str | None = None,
    mine: Mine = False,
    team: InTeam = None,
) -> list[TaskView]:
    """The caller's tasks and their teams', or everyone's for an admin, in the order of their ids."""
    scope, whose = scope_of(caller, mine=mine, team=team), None if mine else owner
    found = tasks.search(TaskFilter(scope=scope, owner=whose, after=cursor, agent=dynamic_agent_id or None), limit)
    return [views.of(task) async for task in found if allows(caller, Permission.VIEW, task.ownership)]


@router.post("/tasks", status_code=201)
async def create_task(
    given: TaskRequest, caller: CurrentCaller, control: Part[TaskControl], request: Keyed, reply: TaskReply
) -> SavedTask:
    return reply(await control.create(given, caller, request))


@router.get("/tasks/{task_id}")
async def get_task(
    task_id: str,
    caller: CurrentCaller,
    tasks: Part[TaskStore],
    playbooks: Part[Library],
    views: Part[TaskViews],
    response: Response,
) -> TaskView:
    task = await tasks.accessible(task_id, caller)
    tag(response, task.etag)
    return views.of(task).model_copy(update=vars(await playbooks.on_offer(task)))


@router.put("/tasks/{task_id}")
async def update_task(
    task_id: str,
    given: TaskRequest,
    caller: CurrentCaller,
    control: Part[TaskControl],
    expected: IfMatch,
    reply: TaskReply,
) -> SavedTask:
    """Replace the task. A field that the CAIPE UI does not know keeps its value if left out, and null resets it.

    Whoever changes what a team's task does becomes its owner, so that its runs then act as them.
    """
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
    """For an admin: give the task to a new owner. Its id and webhook URL stay, and its secret is replaced.

    A team's task is paused until the new owner resumes it.
    """
    return reply(await control.hand_over(task_id, given, caller, expected))


@router.post("/tasks/{task_id}/take-over")
async def take_over_task(
    task_id: str,
    caller: CurrentCaller,
    control: Part[TaskControl],
    expected: IfMatch,
    reply: TaskReply,
    given: TakeOverRequest | None = None,
) -> SavedTask:
    """Have a team's task run as the caller, as it stands and with the latest versions of its playbooks."""
    return reply(await control.take_over(task_id, caller, expected, given.latest_versions if given else None))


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
    given = given or ResumeRequest()
    return reply(await control.resume(task_id, caller, expected, given.since, given.latest_versions))
