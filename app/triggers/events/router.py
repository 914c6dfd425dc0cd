"""Passing an event to every task and step that listens for it.

Each task claims the event's key for itself. So after a failure half-way, a redelivery starts only what is missing.
"""

import asyncio
from dataclasses import dataclass

import structlog

from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.models import Task
from app.definitions.tasks.store import TaskStore
from app.definitions.tasks.triggers import EventTrigger
from app.kit.errors import Conflict, Forbidden, OverCapacity
from app.kit.identity.access import Permission, require, scope_of
from app.kit.identity.caller import Caller
from app.kit.storage.mongo import promptly
from app.runs.events import Audience, Event
from app.runs.models import RawDelivery
from app.runs.waits import Waits
from app.senders.delivery import Claim
from app.triggers.deliveries.backlog import Backlog
from app.triggers.deliveries.log import DeliveryLog
from app.triggers.deliveries.models import DISABLED, DeliveryOutcome
from app.triggers.deliveries.pipeline import DeliveryPipeline, Submission

log = structlog.get_logger()


@dataclass(frozen=True)
class EventRouter:
    tasks: TaskStore
    pipeline: DeliveryPipeline
    backlog: Backlog
    delivery_log: DeliveryLog
    waits: Waits
    audience: Audience

    async def route(self, event: Event, sender: Caller | None = None) -> tuple[dict[str, DeliveryOutcome], bool]:
        """Each enabled task's outcome, and whether a step keeps the event. Raises `OverCapacity` if any is full."""
        tasks, refused = await promptly(self._listeners(event, sender))
        try:
            kept = await promptly(self.waits.offer(event))
        except OverCapacity:
            await self._submit_to_all(tasks, event)
            raise
        outcomes = await self._submit_to_all(tasks, event)
        heard = "event_received" if outcomes or kept else "event_unheard"
        log.info(heard, key=event.key, type=event.type, tasks=len(outcomes))
        return outcomes | refused, kept

    async def _listeners(self, event: Event, sender: Caller | None) -> tuple[list[Task], dict[str, DeliveryOutcome]]:
        """A sender is also heard by their teams' tasks, or else is told by each why not."""
        tasks, refused = [], {}
        scope = scope_of(sender, mine=True) if sender else None
        async for task in self.tasks.search(TaskFilter(scope=scope, event_type=event.type)):
            if not isinstance(task.trigger, EventTrigger):
                continue
            if self.audience.hears(task.workspace, event):
                tasks.append(task)
            elif sender and task.team:
                try:
                    require(sender, Permission.INSTRUCT, task.ownership)
                    tasks.append(task)
                except Forbidden as refusal:  # not logged with its body, which a member could replay
                    refused[task.id] = DeliveryOutcome.refused(refusal)
        return tasks, refused

    async def _submit_to_all(self, tasks: list[Task], event: Event) -> dict[str, DeliveryOutcome]:
        """A task that fails or is full stops no other. A disabled one only logs the event, for a replay."""
        # An owner can be asked to send an event again. The bus must go on for everyone else, so it uses the backlog.
        submit = self.pipeline.submit if event.owner else self.backlog.submit
        raw = RawDelivery(body=event.body, content_type=event.content_type, source=event.source, event=event.type)
        outcomes = {}

        async def submit_to(task: Task) -> None:
            claim = Claim(event.key_for(task.id), task.id, {"dedup_strategy": "event"})
            if not task.enabled:
                await self.delivery_log.record(task.id, DeliveryOutcome.refused(Conflict(DISABLED)), raw, claim)
                return
            outcome = outcomes[task.id] = await submit(task, Submission(raw, claim))
            if isinstance(outcome.refusal, OverCapacity):
                raise outcome.refusal

        for failure in await asyncio.gather(*map(submit_to, tasks), return_exceptions=True):
            if failure:
                raise failure
        return {task.id: outcomes[task.id] for task in tasks if task.enabled}
