"""What a task is created, changed or handed over from, and what saving it gives."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field, field_validator

from app.definitions.tasks.models import Task, TaskDefinition
from app.definitions.tasks.triggers import Trigger
from app.kit.fields import LONGEST_PROMPT, AgentId, Description, Email, JsonObject, Name, NotBlank


class TaskInput(TaskDefinition):
    name: Name = Field(examples=["Nightly report"])
    description: Description | None = None
    agent: str | None = Field(None, max_length=200)
    dynamic_agent_id: AgentId | None = Field(None, examples=["reporter"])
    prompt: str = Field("", max_length=LONGEST_PROMPT, examples=["Summarise yesterday's incidents."])
    llm_provider: str | None = Field(None, max_length=200)
    metadata: JsonObject = Field({})
    trigger: Trigger
    owner_id: str | None = Field(None, max_length=320, description="An admin may create a task for someone else.")

    @field_validator("prompt", mode="before")
    @classmethod
    def _null_is_blank(cls, given: object) -> object:
        return "" if given is None else given

    @property
    def from_caipe_form(self) -> bool:
        """Only the CAIPE UI sends the two unused fields, and yet leaves out `read_only`."""
        return self.model_fields_set & {"agent", "llm_provider", "read_only"} == {"agent", "llm_provider"}


class NewOwner(BaseModel):
    owner_id: Email
    owner_sub: Annotated[str, Field(max_length=255), NotBlank]
    keep_secret: bool = Field(False, description="Leave the webhook secret as it is, though the last owner knows it.")


@dataclass(frozen=True)
class Saved:
    task: Task
    webhook_setup: dict[str, str] | None = None  # set if saving made a secret, and empty if the sender issues it
