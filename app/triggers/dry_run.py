"""What a sample delivery would do, found by the code that handles real ones. Nothing is stored or run."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import EventTrigger, SealedWebhookTrigger
from app.kit.errors import BadRequest, Conflict, TooLarge
from app.runs.drafts import draft
from app.runs.message import message_for
from app.runs.models import RawDelivery, Run
from app.runs.preparation import Preparation
from app.senders.delivery import Delivery
from app.senders.payload import Payload
from app.triggers.deliveries.models import DeliveryOutcome, OutcomeKind
from app.triggers.deliveries.pipeline import DeliveryPipeline, Submission
from app.triggers.webhooks.endpoints import PING, Endpoints


class Sample(BaseModel):
    model_config = ConfigDict(extra="forbid")

    body: Any = Field({}, description="A string is the body itself. Any other value is sent as JSON.")
    headers: dict[str, str] = Field({}, max_length=100)


class DryRunResult(BaseModel):
    fires: bool
    outcome: OutcomeKind
    reason: str | None = None
    inputs: dict[str, Any] | None = None
    message: str | None = Field(
        None, description="What the agent would be sent; in a playbook, for the first that runs."
    )


@dataclass(frozen=True)
class DryRunner:
    endpoints: Endpoints
    pipeline: DeliveryPipeline
    preparation: Preparation

    async def run(self, task: Task, sample: Sample) -> DryRunResult:
        delivery = _delivery(sample)
        run = await self._draft(task, delivery)
        if isinstance(run, DeliveryOutcome):
            return DryRunResult(fires=False, outcome=run.kind, reason=run.reason)
        reason = message = None
        if run.origin.delivery and (fault := delivery.payload.json_fault):
            reason = f"{fault} The agent would get it as text."
        try:
            run = await self.preparation.preview(run, task)
            reason, message = run.error or reason, None if run.state.finished else message_for(run)
        except BadRequest as error:
            reason = f"The run would fail: {error}"
        if not task.enabled:
            reason = "The task is disabled."
        outcome: OutcomeKind = "accepted" if task.enabled else "rejected"
        return DryRunResult(fires=task.enabled, outcome=outcome, reason=reason, inputs=run.plan.inputs, message=message)

    async def _draft(self, task: Task, delivery: Delivery) -> Run | DeliveryOutcome:
        trigger, payload = task.trigger, delivery.payload
        if isinstance(trigger, SealedWebhookTrigger):
            if not (endpoint := self.endpoints.of(task, trigger)):
                raise Conflict("The trigger's provider is not among ENABLED_WEBHOOK_PROVIDERS.")
            try:
                endpoint.check_size(delivery)
            except TooLarge as refusal:
                return DeliveryOutcome.refused(refusal)
            if endpoint.ping_reply(delivery):
                return DeliveryOutcome("filtered", reason=PING)
            return await self.pipeline.draft(task, Submission(endpoint.to_keep(delivery), request=delivery))
        if isinstance(trigger, EventTrigger):
            source, event = delivery.header("ce-source") or None, delivery.header("ce-type") or trigger.event_type
            raw = RawDelivery(body=payload.body, content_type=payload.content_type, source=source, event=event)
            return await self.pipeline.draft(task, Submission(raw))
        return draft(task, "manual")


def _delivery(sample: Sample) -> Delivery:
    headers = {name.lower(): value for name, value in sample.headers.items()}
    body = sample.body if isinstance(sample.body, str) else json.dumps(sample.body, ensure_ascii=False)
    return Delivery(headers, Payload(body.encode(), headers.get("content-type", "application/json")))
