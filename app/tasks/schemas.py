"""Tasks as requests and replies."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from app.fields import LONGEST_PROMPT, AgentId, Description, Email, JsonObject, Name, NotBlank
from app.tasks.models import Ack, Definition, Pause
from app.tasks.triggers import StoredTrigger, Trigger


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
    next_run: datetime | None
    chat_conversation_id: str | None


class SavedTask(TaskView):
    webhook_setup: dict[str, str] | None = Field(
        None,
        exclude_if=lambda setup: setup is None,
        description="Only when this call made a secret. It is empty if the sender issues the secret itself.",
    )


class NewOwner(BaseModel):
    owner_id: Email
    owner_sub: Annotated[str, Field(max_length=255), NotBlank]


class Triggered(BaseModel):
    status: Literal["triggered"] = "triggered"
    task_id: str
    run_id: str
