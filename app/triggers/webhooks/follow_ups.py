"""Follow-ups that arrive as webhooks: from a first-party bridge, or as replies in a Webex thread."""

import json
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from app.definitions.tasks.models import Task
from app.kit.errors import BadRequest, NotFound, Refusal, Unauthorized, Unavailable
from app.kit.fields import Prompt
from app.kit.storage.mongo import promptly
from app.kit.validation import explain
from app.outputs.webex.bot import EVENTS_PATH, WebexBot
from app.outputs.webex.threads import WebexThreads
from app.runs.admission.admission import Admission
from app.runs.drafts import FollowUp, follow_up_run
from app.runs.storage.store import RunStore
from app.senders.delivery import Delivery, ReadDelivery
from app.senders.provider import DeliveryKey, Provider
from app.senders.providers import WEBEX
from app.triggers.webhooks.buffer import BufferedDelivery, DeliveryBuffer
from app.triggers.webhooks.dialects import Accepted, Ignored
from app.triggers.webhooks.endpoints import Endpoints


class BridgedFollowUp(BaseModel):
    parent_run_id: str
    user_text: Prompt
    user_ref: str | None = Field(None, max_length=320)
    transport: str | None = Field(None, max_length=100)


@dataclass(frozen=True)
class FollowUps:
    endpoints: Endpoints
    buffer: DeliveryBuffer
    runs: RunStore
    admission: Admission
    bridge: Provider
    shared_secret: str | None
    named_agents: Container[str]

    async def receive(self, task_id: str, read: ReadDelivery) -> Accepted:
        """From a bridge."""
        delivery, digest = await read(self.endpoints.largest_body), None
        with suppress(Refusal):  # as in CAIPE, a 404 comes before a 401
            digest = self._verify(delivery)
        store = partial(self._store, delivery, digest)
        return await self.buffer.serve(task_id, delivery, store, verified=digest is not None)

    async def admit(
        self, task: Task, parent_run_id: str, follow_up: FollowUp, delivery: Delivery, key: DeliveryKey | None
    ) -> Accepted:
        parent = await promptly(self.runs.parent(task.id, parent_run_id))
        key = key and replace(key, suffix=f"{key.suffix}:followup:{parent_run_id}")
        claim = key.claim(task.id, delivery.payload.body) if key else None
        run = follow_up_run(task, "webhook", parent, follow_up, self.named_agents)
        admitted = await self.admission.admit(run, claim)
        return Accepted.of(task.id, admitted.run_id, key, duplicate=admitted.duplicate, parent_run_id=parent_run_id)

    async def _store(self, delivery: Delivery, digest: str | None, buffered: BufferedDelivery) -> Accepted:
        task, trigger = await buffered.retry(partial(self.endpoints.webhook_task, buffered.task_id))
        key = self.bridge.identify(delivery, digest or self._verify(delivery), trigger.dedup_header)
        if self.bridge.may_repeat_unnoticed(delivery, key):
            buffered.end_with_request()
        try:
            given = BridgedFollowUp.model_validate_json(delivery.payload.body)
        except ValidationError as error:
            raise BadRequest(explain(error.errors())) from None
        follow_up = FollowUp(given.user_text, given.user_ref, given.transport)
        return await buffered.retry(partial(self.admit, task, given.parent_run_id, follow_up, delivery, key))

    def _verify(self, delivery: Delivery) -> str | None:
        if not self.shared_secret:
            raise Unauthorized("Follow-ups cannot be verified, because WEBHOOK_SECRET is not set.")
        return self.bridge.verify(delivery, [self.shared_secret], delivery.received_at)


class WebexNotReady(Unavailable):
    headers = MappingProxyType({"Retry-After": "30"})


def _may_instruct(task: Task, email: str) -> bool:
    """The agent acts as the task's owner, so not everyone in the room may tell it what to do."""
    return email.lower() in {each.lower() for each in (task.owner_id, *task.follow_up_users) if each}


@dataclass(frozen=True)
class WebexReplies:
    bot: WebexBot | None
    threads: WebexThreads
    endpoints: Endpoints
    buffer: DeliveryBuffer
    follow_ups: FollowUps

    async def receive(self, read: ReadDelivery) -> Accepted | Ignored:
        if not ((bot := self.bot) and bot.person_id):
            raise WebexNotReady("Webex is not configured (WEBEX_BOT_TOKEN), or could not be reached yet.")
        delivery = await read(self.endpoints.largest_body)
        digest = WEBEX.verify(delivery, [bot.secret], delivery.received_at)
        try:
            event = json.loads(delivery.payload.body)
        except (ValueError, RecursionError):
            raise BadRequest("The body is not valid JSON.") from None
        if not (isinstance(event, dict) and isinstance(data := event.get("data"), dict)):
            return Ignored(reason="no event data")
        if not data.get("id"):
            return Ignored(verdict="drop_not_thread_reply")
        message = data if data.get("personId") == bot.person_id else await bot.message(str(data["id"]))
        if message.get("personId") == bot.person_id:
            return Ignored(verdict="drop_loopguard")
        if not message.get("parentId"):
            return Ignored(verdict="drop_not_thread_reply")
        store = partial(self._store, message, delivery, WEBEX.identify(delivery, digest, None))
        # Only MongoDB knows the thread's task, so all replies share one queue in the buffer.
        return await self.buffer.serve(EVENTS_PATH, delivery, lambda buffered: buffered.retry(store), verified=True)

    async def _store(self, message: dict[str, Any], delivery: Delivery, key: DeliveryKey | None) -> Accepted | Ignored:
        if not (thread := await self.threads.find(str(message["parentId"]))):
            return Ignored(verdict="drop_no_mapping")
        if not (text := str(message.get("text") or message.get("markdown") or "").strip()):
            return Ignored(verdict="drop_not_thread_reply")
        if not ((task := await self.endpoints.task(thread.task_id)) and task.enabled):
            raise NotFound("The thread's task is disabled or has been deleted.")
        if not _may_instruct(task, sender := str(message.get("personEmail", ""))):
            return Ignored(verdict="drop_not_allowed")
        follow_up = FollowUp(text.encode(errors="replace").decode(), sender, "webex")
        return await self.follow_ups.admit(task, thread.run_id, follow_up, delivery, key)
