"""The dialect of senders written for AcornOps."""

from fastapi import Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from app.kit.errors import BadRequest, Conflict, NotFound, OverCapacity, Refusal, TooLarge, Unauthorized
from app.senders.delivery import Delivery
from app.senders.provider import DeliveryKey
from app.senders.providers import ACORNOPS, ACORNOPS_EVENT_ID, ACORNOPS_TIMESTAMP
from app.triggers.deliveries.models import DeliveryOutcome
from app.triggers.webhooks.dialects.base import Dialect

LONGEST_EVENT_ID = 200


class AcornOpsReceipt(BaseModel):
    event_id: str = Field(serialization_alias="eventId")
    status: str = Field(description="`accepted` or `ignored`.")


class AcornOpsError(BaseModel):
    code: str
    message: str
    retryable: bool


class AcornOpsProblem(BaseModel):
    error: AcornOpsError


class _BadTimestamp(Unauthorized):
    pass


class _NoEventId(BadRequest):
    pass


_CODES = (  # the first that fits
    (_BadTimestamp, "WEBHOOK_TIMESTAMP_INVALID"),
    (_NoEventId, "WEBHOOK_EVENT_ID_REQUIRED"),
    (TooLarge, "WEBHOOK_PAYLOAD_TOO_LARGE"),
    (BadRequest, "WEBHOOK_PAYLOAD_INVALID"),
    (NotFound, "WEBHOOK_NOT_FOUND"),
    (Unauthorized, "WEBHOOK_SIGNATURE_INVALID"),
    (OverCapacity, "WEBHOOK_RATE_LIMITED"),
    (Conflict, "WEBHOOK_REPLAYED"),
    (Refusal, "WEBHOOK_UNAVAILABLE"),
)


class AcornOps(Dialect):
    def check_unverified(self, delivery: Delivery) -> None:
        ACORNOPS.check_content(delivery)
        try:
            ACORNOPS_TIMESTAMP.check(delivery, delivery.received_at)
        except Unauthorized as refusal:
            raise _BadTimestamp(str(refusal)) from None
        if not 0 < len(ACORNOPS_EVENT_ID.read(delivery)) <= LONGEST_EVENT_ID:
            raise _NoEventId(f"The {ACORNOPS_EVENT_ID.name} header must hold 1 to {LONGEST_EVENT_ID} characters.")

    def receipt(self, task_id: str, outcome: DeliveryOutcome, delivery: Delivery, key: DeliveryKey | None) -> Response:
        if outcome.kind == "duplicate":
            return self.refusal(Conflict("This event id has been accepted before."))
        status, code = ("accepted", 202) if outcome.kind == "accepted" else ("ignored", 200)
        told = AcornOpsReceipt(event_id=ACORNOPS_EVENT_ID.read(delivery), status=status)
        return JSONResponse(told.model_dump(by_alias=True), code)

    def refusal(self, refusal: Refusal) -> Response:
        error = AcornOpsError(
            code=next(code for kind, code in _CODES if isinstance(refusal, kind)),
            message=str(refusal),
            retryable="Retry-After" in refusal.headers,
        )
        return JSONResponse(AcornOpsProblem(error=error).model_dump(), refusal.status, refusal.headers)
