"""Follow-ups that arrive as webhooks: from a first-party bridge, or from Webex."""

from dataclasses import dataclass, replace

from pydantic import BaseModel, Field, ValidationError

from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import SealedWebhookTrigger
from app.kit.errors import BadRequest, Unauthorized, explain
from app.kit.fields import Prompt
from app.kit.storage.mongo import promptly
from app.runs.admission.admission import Admission
from app.runs.drafts import FollowUp, follow_up_run
from app.runs.storage.store import RunStore
from app.senders.delivery import Delivery
from app.senders.provider import DeliveryKey, Provider
from app.triggers.webhooks.receipts import Accepted


class BridgedFollowUp(BaseModel):
    parent_run_id: str
    user_text: Prompt
    user_ref: str | None = Field(None, max_length=320)
    transport: str | None = Field(None, max_length=100)


@dataclass(frozen=True)
class FollowUps:
    runs: RunStore
    admission: Admission
    bridge: Provider
    shared_secret: str | None

    async def receive(self, task: Task, trigger: SealedWebhookTrigger, delivery: Delivery) -> Accepted:
        """From a bridge, which signs as GitHub does but with the shared secret."""
        if not self.shared_secret:
            raise Unauthorized("Follow-ups cannot be verified, because WEBHOOK_SECRET is not set.")
        digest = self.bridge.verify(delivery, [self.shared_secret], delivery.received_at)
        try:
            given = BridgedFollowUp.model_validate_json(delivery.payload.body)
        except ValidationError as error:
            raise BadRequest(explain(error.errors())) from None
        follow_up = FollowUp(given.user_text, given.user_ref, given.transport)
        key = self.bridge.identify(delivery, digest, trigger.dedup_header)
        return await self.admit(task, given.parent_run_id, follow_up, delivery, key)

    async def admit(
        self, task: Task, parent_run_id: str, follow_up: FollowUp, delivery: Delivery, key: DeliveryKey | None
    ) -> Accepted:
        parent = await promptly(self.runs.parent(task.id, parent_run_id))
        key = key and replace(key, suffix=f"{key.suffix}:followup:{parent_run_id}")
        claim = key.claim(task.id, delivery.payload.body) if key else None
        admitted = await self.admission.admit(follow_up_run(task, "webhook", parent, follow_up), claim)
        return Accepted.of(task.id, admitted.run_id, key, duplicate=admitted.duplicate, parent_run_id=parent_run_id)
