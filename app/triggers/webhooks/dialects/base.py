"""CAIPE's dialect, which most providers speak and the others vary."""

from dataclasses import dataclass

from fastapi import Response

from app.definitions.tasks.triggers import RateLimit
from app.kit.errors import Refusal
from app.kit.problems import problem
from app.kit.settings import LARGEST_PAYLOAD_BYTES
from app.senders.delivery import Delivery
from app.senders.provider import DeliveryKey
from app.triggers.deliveries.models import DeliveryOutcome
from app.triggers.webhooks.receipts import Accepted, Deferred, Ignored, reply


@dataclass(frozen=True)
class Dialect:
    largest_body: int = LARGEST_PAYLOAD_BYTES
    default_rate: RateLimit | None = None
    hides_rejections: bool = False  # with a 200, since a 400 would make the sender drop later deliveries too
    uses_backlog: bool = False  # for the same reason, in place of a 429

    def check_unverified(self, delivery: Delivery) -> None:
        """Raises what these senders expect to be checked before the signature."""

    def answer(self, task_id: str, outcome: DeliveryOutcome, delivery: Delivery, key: DeliveryKey | None) -> Response:
        if outcome.kind == "rejected" and self.hides_rejections:
            detail = f"No run was started. Replay it from the task's delivery log. {outcome.reason}"
            return reply(Ignored(reason=outcome.kind, task_id=task_id, detail=detail))
        if outcome.refusal:
            return self.refusal(outcome.refusal)
        if outcome.kind == "over_capacity":
            return reply(Deferred(task_id=task_id, detail=outcome.reason))
        return self.receipt(task_id, outcome, delivery, key)

    def receipt(self, task_id: str, outcome: DeliveryOutcome, delivery: Delivery, key: DeliveryKey | None) -> Response:
        """For a delivery that was accepted, a duplicate or filtered."""
        if outcome.run_id is None:
            return reply(Ignored(reason="filter_mismatch", task_id=task_id))
        return reply(Accepted.of(task_id, outcome.run_id, key, duplicate=outcome.kind == "duplicate"))

    def refusal(self, refusal: Refusal) -> Response:
        return problem(refusal)
