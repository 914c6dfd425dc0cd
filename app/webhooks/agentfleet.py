"""The dialect of senders written for Agentfleet."""

from fastapi import Response
from fastapi.responses import JSONResponse

from app.errors import BadRequest
from app.triggers.outcomes import Outcome
from app.webhooks.delivery import Delivery
from app.webhooks.dialect import Dialect, require_object
from app.webhooks.provider import DeliveryKey

LONGEST_KEY = 80


class Agentfleet(Dialect):
    largest_body = 2**20

    def check_content(self, delivery: Delivery) -> None:
        require_object(delivery)
        if len(delivery.header("Idempotency-Key")) > LONGEST_KEY:
            raise BadRequest(f"The Idempotency-Key header can be at most {LONGEST_KEY} characters.")

    def receipt(self, task_id: str, outcome: Outcome, delivery: Delivery, key: DeliveryKey | None) -> Response:
        told = {
            "workflowInstanceId": outcome.run_id,
            "fired": outcome.kind != "filtered",
            "alreadyAccepted": outcome.kind == "duplicate",
        }
        return JSONResponse(told, 202)
