"""What can become of a delivery, and what the log says of it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field

from app.kit.errors import OverCapacity, Refusal
from app.runs.models import RawDelivery, State
from app.senders.delivery import Claim

OutcomeKind = Literal["accepted", "duplicate", "filtered", "rejected", "over_capacity"]
DISABLED = "The task was disabled."


@dataclass(frozen=True)
class DeliveryOutcome:
    kind: OutcomeKind
    run_id: str | None = None  # the new run, or the first run of a duplicate
    reason: str | None = None
    refusal: Refusal | None = None  # of one that is rejected, or over capacity and not in the backlog

    @classmethod
    def refused(cls, refusal: Refusal) -> Self:
        return cls("over_capacity" if isinstance(refusal, OverCapacity) else "rejected", None, str(refusal), refusal)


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
