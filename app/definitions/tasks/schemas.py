"""What a task is created, changed or handed over from."""

from typing import Annotated

from pydantic import BaseModel, Field

from app.definitions.tasks.models import Definition
from app.definitions.tasks.triggers import Trigger
from app.kit.fields import LONGEST_PROMPT, AgentId, Description, Email, JsonObject, Name, NotBlank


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


class NewOwner(BaseModel):
    owner_id: Email
    owner_sub: Annotated[str, Field(max_length=255), NotBlank]
