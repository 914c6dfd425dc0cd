"""Turning a reply in a Webex thread into a follow-up run."""

import json
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any

from app.definitions.tasks.models import Task
from app.kit.errors import BadRequest, NotFound, Unavailable
from app.outputs.webex.bot import EVENTS_PATH, WebexBot
from app.outputs.webex.threads import WebexThreads
from app.runs.drafts import FollowUp
from app.senders.delivery import Delivery, ReadDelivery
from app.senders.provider import DeliveryKey
from app.senders.providers import WEBEX
from app.triggers.webhooks.buffer import DeliveryBuffer
from app.triggers.webhooks.endpoints import Endpoints
from app.triggers.webhooks.follow_ups import FollowUps
from app.triggers.webhooks.receipts import Accepted, Ignored


class WebexNotReady(Unavailable):
    headers = MappingProxyType({"Retry-After": "30"})


def may_instruct(task: Task, email: str) -> bool:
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
        if not may_instruct(task, sender := str(message.get("personEmail", ""))):
            return Ignored(verdict="drop_not_allowed")
        follow_up = FollowUp(text.encode(errors="replace").decode(), sender, "webex")
        return await self.follow_ups.admit(task, thread.run_id, follow_up, delivery, key)
