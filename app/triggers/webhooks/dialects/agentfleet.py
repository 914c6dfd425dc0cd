"""The dialect of senders written for Agentfleet."""

from fastapi import Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from app.kit.errors import BadRequest
from app.senders.delivery import Delivery
from app.senders.provider import DeliveryKey
from app.triggers.deliveries.outcomes import DeliveryOutcome
from app.triggers.webhooks.dialects.base import Dialect, require_object

LONGEST_KEY = 80


class AgentfleetReceipt(BaseModel):
    run_id: str | None = Field(serialization_alias="workflowInstanceId")
    fired: bool
    duplicate: bool = Field(serialization_alias="alreadyAccepted")


class Agentfleet(Dialect):
    largest_body = 2**20

    def check_content(self, delivery: Delivery) -> None:
        require_object(delivery)
        if len(delivery.header("Idempotency-Key")) > LONGEST_KEY:
            raise BadRequest(f"The Idempotency-Key header can be at most {LONGEST_KEY} characters.")

    def receipt(self, task_id: str, outcome: DeliveryOutcome, delivery: Delivery, key: DeliveryKey | None) -> Response:
        kind = outcome.kind
        told = AgentfleetReceipt(run_id=outcome.run_id, fired=kind != "filtered", duplicate=kind == "duplicate")
        return JSONResponse(told.model_dump(by_alias=True), 202)
