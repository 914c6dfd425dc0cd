"""What happens to a delivery, in CAIPE's order of checks."""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pydantic import BaseModel, Field, ValidationError

from app.errors import BadRequest, NotFound, Unauthorized, explain
from app.fields import Prompt
from app.mongo import promptly
from app.runs.admission import Admission
from app.runs.claims import Claim
from app.runs.drafts import FollowUp, follow_up_run
from app.runs.models import Context, Run
from app.runs.store import RunStore
from app.secrets.vault import Vault
from app.settings import reveal
from app.tasks.documents import UnreadableTask
from app.tasks.models import Task
from app.tasks.store import TaskStore
from app.tasks.triggers import SealedWebhookTrigger
from app.triggers.gateway import Gateway
from app.webhooks.delivery import Delivery
from app.webhooks.provider import DeliveryKey, Provider
from app.webhooks.receipts import Accepted, Ignored


@dataclass(frozen=True)
class Hook:
    task: Task
    trigger: SealedWebhookTrigger
    provider: Provider


class BridgedFollowUp(BaseModel):
    parent_run_id: str
    user_text: Prompt
    user_ref: str | None = Field(None, max_length=320)
    transport: str | None = Field(None, max_length=100)


def no_such_hook() -> NotFound:
    return NotFound("There is no enabled webhook task with this id.")


@dataclass(frozen=True)
class Receiver:
    tasks: TaskStore
    runs: RunStore
    admission: Admission
    gateway: Gateway
    vault: Vault
    providers: Mapping[str, Provider]
    bridge: Provider
    shared_secret: str | None

    async def enabled_task(self, task_id: str, *, fresh: bool = False) -> Task | None:
        try:
            task = await promptly(self.tasks.find(task_id) if fresh else self.tasks.recent(task_id))
        except UnreadableTask:  # its details are not for strangers
            return None
        return task if task and task.enabled else None

    async def webhook_task(self, task_id: str) -> tuple[Task, SealedWebhookTrigger]:
        task = await self.enabled_task(task_id)
        if task and task.trigger.type != "webhook":  # it may just have become one
            task = await self.enabled_task(task_id, fresh=True)
        if not (task and isinstance(task.trigger, SealedWebhookTrigger)):
            raise no_such_hook()
        return task, task.trigger

    async def hook(self, task_id: str) -> Hook:
        task, trigger = await self.webhook_task(task_id)
        if trigger.provider not in self.providers:
            raise no_such_hook()
        return Hook(task, trigger, self.providers[trigger.provider])

    async def receive(self, hook: Hook, delivery: Delivery) -> Accepted | Ignored | dict[str, str]:
        task, trigger, provider = hook.task, hook.trigger, hook.provider
        digest = provider.verify(delivery, [await self._secret(hook)], time.time())
        if (answer := provider.handshake(delivery)) is not None:
            return answer
        if provider.is_ping(delivery):
            return Ignored(reason=f"{provider.name}_ping", task_id=task.id)
        payload = delivery.payload
        context = Context(
            body=payload.body, content_type=payload.content_type, source=provider.name, event=provider.event(delivery)
        )
        key = provider.identify(delivery, digest, trigger.dedup_header)
        claim = _claim(task.id, key, payload.body) if key else None
        outcome = await self.gateway.offer(task, context, claim, delivery)
        if outcome.refusal:
            raise outcome.refusal
        if outcome.run_id is None:
            return Ignored(reason="filter_mismatch", task_id=task.id)
        return Accepted(
            status="deduped" if outcome.kind == "duplicate" else "accepted",
            run_id=outcome.run_id,
            task_id=task.id,
            dedup_strategy=key.strategy if key else "none",
            trigger_instance_id=claim.key if claim else None,
        )

    async def receive_follow_up(self, task: Task, trigger: SealedWebhookTrigger, delivery: Delivery) -> Accepted:
        """From a first-party bridge, which signs as GitHub does but with the shared secret."""
        if not self.shared_secret:
            raise Unauthorized("Follow-ups cannot be verified, because WEBHOOK_SECRET is not set.")
        digest = self.bridge.verify(delivery, [self.shared_secret], time.time())
        try:
            given = BridgedFollowUp.model_validate_json(delivery.payload.body)
        except ValidationError as error:
            raise BadRequest(explain(error.errors())) from None
        follow_up = FollowUp(given.user_text, given.user_ref, given.transport)
        key = self.bridge.identify(delivery, digest, trigger.dedup_header)
        return await self.follow_up(task, given.parent_run_id, follow_up, delivery, key)

    async def follow_up(
        self, task: Task, parent_run_id: str, follow_up: FollowUp, delivery: Delivery, key: DeliveryKey | None
    ) -> Accepted:
        parent = await promptly(self.runs.parent(task.id, parent_run_id))
        key = key and replace(key, suffix=f"{key.suffix}:followup:{parent_run_id}")
        return await self._admit(follow_up_run(task, "webhook", parent, follow_up), delivery, key)

    async def _secret(self, hook: Hook) -> str:
        if hook.trigger.secret_envelope is not None:
            return await self.vault.open(hook.task.id, hook.trigger.secret_envelope)
        if secret := reveal(hook.trigger.secret) or self.shared_secret:
            return secret
        raise Unauthorized("The task has no secret to verify deliveries with. Save it again to get one.")

    async def _admit(self, run: Run, delivery: Delivery, key: DeliveryKey | None) -> Accepted:
        claim = _claim(run.task_id, key, delivery.payload.body) if key else None
        admitted = await self.admission.admit(run, claim)
        return Accepted(
            status="deduped" if admitted.duplicate else "accepted",
            run_id=admitted.run_id,
            task_id=run.task_id,
            dedup_strategy=key.strategy if key else "none",
            trigger_instance_id=claim.key if claim else None,
            parent_run_id=run.parent_run_id,
        )


def _claim(task_id: str, key: DeliveryKey, body: bytes) -> Claim:
    details = {
        "body_sha256": hashlib.sha256(body).hexdigest(),
        "body_size_bytes": len(body),
        "dedup_strategy": key.strategy,
        "delivery_header_name": key.header_name,
        "delivery_header_value": key.header_value,
    }
    return Claim(f"{task_id}:{key.suffix}", task_id, details)
