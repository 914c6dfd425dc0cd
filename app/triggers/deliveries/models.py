"""What the delivery log says of a delivery."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field

from app.runs.models import RawDelivery, State
from app.senders.delivery import Claim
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


@dataclass(frozen=True)
class StoredDelivery:
    summary: LoggedDelivery
    raw: RawDelivery | None  # unless the body is gone, or was never kept
    claim: Claim | None  # of a delivery that started no run when it came
