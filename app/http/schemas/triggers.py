"""Deliveries and events as requests and replies."""

from pydantic import BaseModel, Field

from app.triggers.deliveries.outcomes import OutcomeKind


class TaskOutcome(BaseModel):
    task_id: str
    outcome: OutcomeKind
    run_id: str | None
    reason: str | None


class EventReceipt(BaseModel):
    tasks: list[TaskOutcome] = Field(description="Each of the caller's enabled tasks that has the event's type.")
    kept_for_steps: bool = Field(description="A run under way has a step that waits for events of this type.")
