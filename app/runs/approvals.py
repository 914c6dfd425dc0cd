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
    item: int | None = Field(None, description="The index of the item that it is for, in a step with `for_each`.")
    attempt: int = Field(description="The attempt's index among all of the run's.")
    message: str
    question: Question | None = Field(None, description="What the agent asked. A gate has none.")
    requested_at: datetime
    expires_at: datetime
    decided_by: str | None = None
    decided_at: datetime | None = None
    decided_for: str | None = Field(None, description="For a tool call or an item: the owner for whom it holds.")
    comment: str | None = None
    comment_withheld: bool = Field(False, description="The agent is not told: its author may not instruct the run.")
    values: dict[str, Any] = Field({}, description="What was filled into a form.")

    @property
    def call_id(self) -> str | None:
        return self.question.call_id if self.question else None

    @property
    def is_for_part(self) -> bool:
        """For one tool call or one item, and not for the whole attempt."""
        return self.call_id is not None or self.item is not None


class Decision(BaseModel):
    decision: Literal["approve", "reject"]
    values: JsonObject = Field({}, description="To approve a form: a value for each field, by name.")
    comment: str | None = Field(None, max_length=2000)
