"""Tasks as requests and replies."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from app.definitions.tasks.models import Ack, Definition, Pause
from app.definitions.tasks.triggers import StoredTrigger, Trigger
from app.kit.fields import LONGEST_PROMPT, AgentId, Description, Email, Instant, JsonObject, Name, NotBlank, without


class TaskInput(Definition):
    name: Name = Field(examples=["Nightly report"])
    description: Description | None = None
    agent: str | None = Field(None, max_length=200)
    dynamic_agent_id: AgentId | None = Field(None, examples=["reporter"])
    prompt: str = Field("", max_length=LONGEST_PROMPT, examples=["Summarise yesterday's incidents."])
    llm_provider: str | None = Field(None, max_length=200)
    metadata: JsonObject = Field({})
    trigger: Trigger
    owner_id: str | None = Field(None, max_length=320, description="An admin may create a task for someone else.")


class TaskView(Definition):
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


class NewOwner(BaseModel):
    owner_id: Email
    owner_sub: Annotated[str, Field(max_length=255), NotBlank]


class ResumeRequest(BaseModel):
    since: Instant | None = Field(None, description="The `paused.since` that was seen. Another pause is not ended.")


class Triggered(BaseModel):
    status: Literal["triggered"] = "triggered"
    task_id: str
    run_id: str
