"""What can become of a delivery."""

from dataclasses import dataclass
from typing import Literal, Self

from app.kit.errors import OverCapacity, Refusal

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
