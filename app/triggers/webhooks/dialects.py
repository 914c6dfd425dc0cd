"""What a sender is told, in the form that its family of senders expects."""

from dataclasses import dataclass
from typing import Literal, Self

from fastapi import Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from app.definitions.tasks.triggers import RateLimit
from app.kit.errors import BadRequest, Conflict, NotFound, OverCapacity, Refusal, TooLarge, Unauthorized
from app.kit.problems import problem
from app.kit.settings import LARGEST_PAYLOAD_BYTES
from app.senders.delivery import Delivery
from app.senders.provider import BodyField, DeliveryKey
from app.senders.providers import ACORNOPS, ACORNOPS_EVENT_ID, ACORNOPS_TIMESTAMP, AGENTFLEET, GITLAB, PAGERDUTY, SLACK
from app.triggers.deliveries.models import DeliveryOutcome
from app.triggers.rules.loop_guard import LOOP_GUARD

LONGEST_EVENT_ID = 200  # for AcornOps


class Accepted(BaseModel):
    status: Literal["accepted", "deduped"]
    run_id: str
    task_id: str
    dedup_strategy: Literal["header", "signature", "none"]
    trigger_instance_id: str | None = None
    parent_run_id: str | None = None

    @classmethod
    def of(
        cls, task_id: str, run_id: str, key: DeliveryKey | None, *, duplicate: bool, parent_run_id: str | None = None
    ) -> Self:
        return cls(
            status="deduped" if duplicate else "accepted",
            run_id=run_id,
            task_id=task_id,
            dedup_strategy=key.strategy if key else "none",
            trigger_instance_id=key.claim_key(task_id) if key else None,
            parent_run_id=parent_run_id,
        )


class Deferred(BaseModel):
    status: Literal["deferred"] = "deferred"
    task_id: str
    detail: str | None


class Ignored(BaseModel):
    status: Literal["ignored"] = "ignored"
    reason: str | None = None
    verdict: str | None = None
    task_id: str | None = None
    detail: str | None = None


def reply(receipt: Accepted | Deferred | Ignored | dict[str, str]) -> Response:
    if isinstance(receipt, dict):
        return JSONResponse(receipt)
    status = 202 if receipt.status in ("accepted", "deferred") else 200
    return Response(receipt.model_dump_json(exclude_none=True), status, media_type="application/json")


@dataclass(frozen=True)
class Dialect:
    """CAIPE's, which most providers speak and the others vary."""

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
            guarded = (outcome.reason or "").startswith(LOOP_GUARD)  # nothing in the task would explain it
            detail = f"No run was started. {outcome.reason}" if guarded else None
            return reply(Ignored(reason="filter_mismatch", task_id=task_id, detail=detail))
        return reply(Accepted.of(task_id, outcome.run_id, key, duplicate=outcome.kind == "duplicate"))

    def refusal(self, refusal: Refusal) -> Response:
        return problem(refusal)


class Slack(Dialect):
    """Slack shows a person an error unless their command or click is answered with a 200."""

    def receipt(self, task_id: str, outcome: DeliveryOutcome, delivery: Delivery, key: DeliveryKey | None) -> Response:
        if not delivery.payload.is_form:  # an event
            return super().receipt(task_id, outcome, delivery, key)
        if not BodyField("command").read(delivery):  # a click or a dialog, where a body would be an instruction
            return Response()
        text = f"Queued as run {outcome.run_id}." if outcome.run_id else "The task's rules filtered this command out."
        return JSONResponse({"response_type": "ephemeral", "text": text})


class AgentfleetReceipt(BaseModel):
    run_id: str | None = Field(serialization_alias="workflowInstanceId")
    fired: bool
    duplicate: bool = Field(serialization_alias="alreadyAccepted")


class Agentfleet(Dialect):
    def receipt(self, task_id: str, outcome: DeliveryOutcome, delivery: Delivery, key: DeliveryKey | None) -> Response:
        kind = outcome.kind
        told = AgentfleetReceipt(run_id=outcome.run_id, fired=kind != "filtered", duplicate=kind == "duplicate")
        return JSONResponse(told.model_dump(by_alias=True), 202)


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


DIALECTS = {  # by provider; any other speaks the plain `Dialect`
    AGENTFLEET.name: Agentfleet(largest_body=2**20),
    ACORNOPS.name: AcornOps(largest_body=256 * 2**10, default_rate=RateLimit(limit=60, seconds=60)),
    # It retries nothing, and disables a hook after four refusals in a row.
    GITLAB.name: Dialect(hides_rejections=True, uses_backlog=True),
    # It retries a 429, but disables a subscription for a day after three 400s in a row.
    PAGERDUTY.name: Dialect(hides_rejections=True),
    SLACK.name: Slack(),
}
