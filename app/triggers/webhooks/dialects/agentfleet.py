"""The dialect of senders written for Agentfleet."""

from fastapi import Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from app.senders.delivery import Delivery
from app.senders.provider import DeliveryKey
from app.triggers.deliveries.models import DeliveryOutcome
from app.triggers.webhooks.dialects.base import Dialect


class AgentfleetReceipt(BaseModel):
    run_id: str | None = Field(serialization_alias="workflowInstanceId")
    fired: bool
    duplicate: bool = Field(serialization_alias="alreadyAccepted")


class Agentfleet(Dialect):
    def receipt(self, task_id: str, outcome: DeliveryOutcome, delivery: Delivery, key: DeliveryKey | None) -> Response:
        kind = outcome.kind
        told = AgentfleetReceipt(run_id=outcome.run_id, fired=kind != "filtered", duplicate=kind == "duplicate")
        return JSONResponse(told.model_dump(by_alias=True), 202)
