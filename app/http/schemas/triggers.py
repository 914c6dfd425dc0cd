"""Deliveries and events as requests and replies."""

from typing import Annotated

from pydantic import BaseModel, Field

from app.triggers.deliveries.models import LoggedDelivery, OutcomeKind


class DeliveryDetail(LoggedDelivery):
    content_type: str | None
    body: str | None = Field(description="Null if it was never kept, or has expired.")


class DeliveryIds(BaseModel):
    delivery_ids: list[Annotated[str, Field(max_length=200)]] = Field(min_length=1, max_length=500)


class Replayed(BaseModel):
    id: str = Field(description="The delivery that was replayed.")
    outcome: OutcomeKind
    reason: str | None
    run_id: str | None


class TaskOutcome(BaseModel):
    task_id: str
    outcome: OutcomeKind
    run_id: str | None
    reason: str | None


class EventReceipt(BaseModel):
    tasks: list[TaskOutcome] = Field(description="Each of the caller's enabled tasks that has the event's type.")
    kept_for_steps: bool = Field(description="A run under way has a step that waits for events of this type.")
