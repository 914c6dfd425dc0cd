"""What a sender is told."""

from typing import Literal, Self

from fastapi import Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from app.senders.provider import DeliveryKey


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
