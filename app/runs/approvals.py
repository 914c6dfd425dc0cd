"""A point at which a run waits for a person."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from app.agents.questions import Question
from app.kit.fields import JsonObject

ApprovalStatus = Literal["pending", "approved", "rejected", "expired", "withdrawn"]


class Approval(BaseModel, frozen=True):
    """Part of its run's document, so that a decision and its effect on the run are one write."""

    id: str
    kind: Literal["gate", "tool_approval", "form_input"]
    status: ApprovalStatus
    step: int = Field(description="The step's index.")
    attempt: int = Field(description="The attempt's index among all of the run's.")
    message: str
    question: Question | None = Field(None, description="What the agent asked. A gate has none.")
    requested_at: datetime
    expires_at: datetime
    decided_by: str | None = None
    decided_at: datetime | None = None
    decided_for: str | None = Field(None, description="For a model's tool call: the owner as whom it may be made.")
    comment: str | None = None
    comment_withheld: bool = Field(False, description="The agent is not told: its author may not instruct the run.")
    values: dict[str, Any] = Field({}, description="What was filled into a form.")

    @property
    def call_id(self) -> str | None:
        return self.question.call_id if self.question else None


class Decision(BaseModel):
    decision: Literal["approve", "reject"]
    values: JsonObject = Field({}, description="To approve a form: a value for each field, by name.")
    comment: str | None = Field(None, max_length=2000)
