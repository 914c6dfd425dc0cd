"""What a family of senders may send and expects to be told. This one is CAIPE's, which most providers speak."""

from typing import ClassVar

from fastapi import Response

from app.definitions.tasks.triggers import RateLimit
from app.kit.errors import BadRequest, Refusal
from app.kit.problems import problem
from app.kit.settings import LARGEST_PAYLOAD_BYTES
from app.senders.delivery import Delivery
from app.senders.provider import DeliveryKey
from app.triggers.deliveries.outcomes import DeliveryOutcome
from app.triggers.webhooks.receipts import Accepted, Ignored, reply


class Dialect:
    largest_body: ClassVar[int] = LARGEST_PAYLOAD_BYTES
    default_rate: ClassVar[RateLimit | None] = None
    answered_with_200: ClassVar[tuple[type[Refusal], ...]] = ()
    """Refusals that would only make the sender drop later deliveries too."""

    def check_unverified(self, delivery: Delivery) -> None:
        """Raises what comes before the signature in the senders' order of checks."""

    def check_content(self, delivery: Delivery) -> None:
        """Raises `BadRequest` for a delivery that these senders may not send."""

    def receipt(self, task_id: str, outcome: DeliveryOutcome, delivery: Delivery, key: DeliveryKey | None) -> Response:
        """For a delivery that was accepted, a duplicate or filtered."""
        if outcome.run_id is None:
            return reply(Ignored(reason="filter_mismatch", task_id=task_id))
        return reply(Accepted.of(task_id, outcome.run_id, key, duplicate=outcome.kind == "duplicate"))

    def logged_refusal(self, task_id: str, refusal: Refusal) -> Response:
        """For a verified delivery that started no run, and is on disk in the task's log, to be replayed."""
        if not isinstance(refusal, self.answered_with_200):
            return self.refusal(refusal)
        detail = f"No run was started. Replay it from the task's delivery log. {refusal}"
        return reply(Ignored(reason=DeliveryOutcome.refused(refusal).kind, task_id=task_id, detail=detail))

    def refusal(self, refusal: Refusal) -> Response:
        return problem(refusal)


def require_object(delivery: Delivery) -> None:
    if not delivery.payload.is_json_object:
        raise BadRequest("The body must be a JSON object.")
