"""Tasks and schedules as requests and replies."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, model_validator

from app.control.tasks.secrets import WebhookSecrets
from app.definitions.tasks.models import Ack, Pause, Saved, Task, TaskDefinition, TaskInput
from app.definitions.tasks.schedule_policy import SchedulePolicy, schedule_in_words
from app.definitions.tasks.triggers import StoredTrigger, ZoneName
from app.kit.fields import Instant, without
from app.outputs.chat.threads import ChatThreads


class TaskView(TaskDefinition):
    id: str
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


class SavedTask(TaskView):
    webhook_setup: dict[str, str] | None = Field(
        None,
        exclude_if=lambda setup: setup is None,
        description="Only when this call made a secret. It is empty if the sender issues the secret itself.",
    )


class TaskRequest(TaskInput):
    """A task as it was read is one too: the fields that only the service sets are ignored."""

    @model_validator(mode="before")
    @classmethod
    def _without_read_only_fields(cls, given: object) -> object:
        if isinstance(given, dict) and "trigger" in given:
            given = given | {"trigger": without(given["trigger"], ("has_secret", "previous_secret_expires_at"))}
        return without(given, SavedTask.model_fields.keys() - TaskInput.model_fields.keys())


class ResumeRequest(BaseModel):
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
        return SavedTask(**self._fields(saved.task), webhook_setup=saved.webhook_setup)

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


class TaskOutline(BaseModel):
    id: Any
    agent: Any = None
    dynamic_agent_id: Any = None
    enabled: bool


class TaskSwitch(BaseModel):
    enabled: bool = True

    @model_validator(mode="before")
    @classmethod
    def _without_the_rest(cls, given: object) -> object:
        """The UI sends the whole task."""
        return {"enabled": given.get("enabled", True)} if isinstance(given, dict) else given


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
