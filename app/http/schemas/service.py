"""What the service says of itself, and its refusals."""

from typing import Literal

from pydantic import BaseModel, Field

from app.kit.validation import FieldError


class Problem(BaseModel):
    detail: str
    errors: list[FieldError] = Field([], description="Only where fields are to blame: the path of each, and why.")


class Liveness(BaseModel):
    status: Literal["ok"] = "ok"
    scheduler: int
    jobs: int


class AgentView(BaseModel):
    id: str = Field(description="What a task or a step gives as its dynamic_agent_id.")
    protocol: Literal["a2a", "openai", "demo"]
    description: str
