"""Deliveries as requests and replies."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from app.runs.models import State
from app.triggers.deliveries.outcomes import OutcomeKind


class LoggedDelivery(BaseModel):
    id: str
    received_at: datetime = Field(description="Of the last request, if the entry stands for several.")
    outcome: OutcomeKind
    reason: str | None = None
    count: int = Field(1, description="How many requests the entry stands for.")
    run_id: str | None = Field(None, description="Also if the run came later, from a retry or a replay.")
    run_state: State | None = Field(None, description="Of an accepted delivery.")
    replay_of: str | None = None
    event: str | None = None
    headers: dict[str, str] = {}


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


class Sample(BaseModel):
    model_config = ConfigDict(extra="forbid")

    body: Any = Field({}, description="A string is the body itself. Any other value is sent as JSON.")
    headers: dict[str, str] = Field({}, max_length=100)


class DryRunResult(BaseModel):
    fires: bool
    outcome: OutcomeKind
    reason: str | None = None
    inputs: dict[str, Any] | None = None
    message: str | None = Field(None, description="What the agent would be sent; in a playbook, for the first step.")
